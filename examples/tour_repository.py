"""A tour of a repository that you have never seen.

    python examples/tour_repository.py ~/src/project

A model reads the opening of each folder's largest files, and the strong model joins what it said.
"""

import argparse
import asyncio

from scripted_root import root_beside

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder")


async def main(options):
    async with root_beside(options.folder) as (root, _):
        await root.call("rlm_load", path="**/*", into="files")
        await root.run("""
            folders = {}
            for path in sorted(files, key=lambda path: -len(files[path])):
                if files[path].strip():
                    folders.setdefault("/".join(path.split("/")[:-1][:2]) or ".", []).append(path)
            largest = sorted(folders, key=lambda folder: -len(folders[folder]))[:30]
            openings = [[chunk(files[path], size=1500)[0] for path in folders[name][:3]] for name in largest]
            roles = llm_batch("These files share a folder. In two sentences, what is it for?", openings)
            print(f"Read {len(largest)} of {len(folders)} folders.")
        """)
        await root.run("""
            notes = {largest[n]: role for n, role in enumerate(roles) if n not in roles.failed}
            tour = llm_query("Give a newcomer a tour of this repository, folder by folder.", notes, model="strong")
            rlm_complete(tour, citations=[pieces[0] for pieces, _ in roles.ok()])
        """)


asyncio.run(main(parser.parse_args()))
