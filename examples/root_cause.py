"""What started the trouble in a log?

    python examples/root_cause.py service.log

Code boils the errors down to their kinds. A model reads only the lines around the first of each.
"""

import argparse
import asyncio

from scripted_root import root_beside

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", help="a log, packed or not")
parser.add_argument("--pattern", default=r"(?i)\b(error|fatal|panic|exception|warn(ing)?)\b")


async def main(options):
    async with root_beside(options.file) as (root, name):
        await root.call("rlm_load", path=name, into="log")
        await root.run(
            r"""
            import re
            kinds = {}
            for line in grep(pattern, log):
                kinds.setdefault(re.sub(r"\w*\d\w*", "#", line), []).append(line)
            earliest = list(kinds.values())[:20]
            print(f"{len(kinds)} kinds; the first {len(earliest)}:")
            for lines in earliest:
                print(f"{len(lines):>7,} x {lines[0]!r:.150}")
            """,
            pattern=options.pattern,
        )
        await root.run("""
            scenes = [grep(re.escape(lines[0].strip()), log, around=5)[0] for lines in earliest]
            question = "These are the first lines of each kind of trouble. Which caused the others, and how?"
            cause = llm_query(question, scenes, model="strong") if scenes else "No line matches the pattern."
            rlm_complete(cause, citations=[lines[0] for lines in earliest[:5]])
        """)


asyncio.run(main(parser.parse_args()))
