"""Which files matter to a task?

    python examples/gather_context.py ~/src/project "retry failed uploads with a backoff"

Search finds candidates, a model judges each, and the answer has their lines and the reasons.
"""

import argparse
import asyncio

from scripted_root import root_beside

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder")
parser.add_argument("task")
parser.add_argument("--candidates", type=int, default=30)


async def main(options):
    async with root_beside(options.folder) as (root, name):
        await root.call("rlm_load", path=name, into="files")
        await root.run(
            """
            form = {"why": {"type": "string"}, "matters": {"type": "boolean"}}
            verdicts = llm_batch(
                f"Does this passage matter to the following task? Say why in one sentence. The task: {task}",
                search(task, files, k=most),
                schema={"type": "object", "properties": form, "required": list(form)},
            )
            """,
            task=options.task,
            most=options.candidates,
        )
        await root.run("""
            kept = [(passage, verdict["why"]) for passage, verdict in verdicts.ok() if verdict["matters"]]
            lines = [f"{p.source}:{p.start_line}-{p.end_line}  {why}" for p, why in kept]
            rlm_complete("\\n".join(lines) or "No candidate matters.", citations=[p for p, _ in kept])
        """)


asyncio.run(main(parser.parse_args()))
