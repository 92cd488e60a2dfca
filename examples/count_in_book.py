"""How many of something are in a book?

    python examples/count_in_book.py cookery.txt "the title of each recipe"

No model is asked for a number. Each item is found by a quote that stands in the text, and code counts them.
"""

import argparse
import asyncio

from scripted_root import root_beside

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", help="text, PDF, DOCX or HTML")
parser.add_argument("what", help="what to find")


async def main(options):
    async with root_beside(options.file) as (root, name):
        await root.call("rlm_load", path=name, into="book")
        await root.run(
            """
            found = llm_extract(what, book)
            for finding in found[:5]:
                print(finding.start_line, finding["quote"])
            coverage(book)
            """,
            what=options.what,
        )
        await root.run('rlm_complete(f"{len(found)} found: {what}", citations=found)')


asyncio.run(main(parser.parse_args()))
