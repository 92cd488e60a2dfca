"""Group the records of a large JSON file by meaning, where they sit in a nested object.

python examples/group_json.py export.json --at data.documents --labels contract invoice letter other
"""

import argparse
import asyncio

from scripted_root import root_beside

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file")
parser.add_argument("--labels", nargs="+", required=True, help="the groups")
parser.add_argument("--at", default="", help="where the records are, if there are several places")
parser.add_argument("--field", help="send only this field of each record")


async def main(options):
    async with root_beside(options.file) as (root, name):
        await root.call("rlm_load", path=name, format="records", at=options.at, into="records")
        await root.run(
            """
            kinds = llm_map("Which group does this record belong to?", records, field=field, labels=labels)
            groups = {label: [record for record, kind in kinds.ok() if kind == label] for label in labels}
            """,
            field=options.field,
            labels=options.labels,
        )
        await root.run("""
            sizes = {label: len(members) for label, members in groups.items()}
            rlm_complete(sizes, citations=[members[0] for members in groups.values() if members])
        """)


asyncio.run(main(parser.parse_args()))
