"""A per-task switch in an agent framework: one Pydantic AI agent, with and without the RLM tools.

    pip install "pydantic-ai-slim[mcp,openai]"
    python examples/pydantic_ai_switch.py openai:MODEL notes.txt "What was decided?" [--rlm | --no-rlm]

A small file goes into the prompt. A large one stays in the sandbox, and the agent gets our tools for that task.
"""

import argparse
import os
import sys
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

FITS_IN_A_PROMPT = 50_000

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", help="the agent's own, as Pydantic AI names it; RLM_MODEL is the sub-model")
parser.add_argument("file", type=Path)
parser.add_argument("question")
parser.add_argument("--rlm", action=argparse.BooleanOptionalAction, help="default: by the file's size")
options = parser.parse_args()

agent = Agent(options.model, instructions="Answer the question about the user's file.", retries=5)
if options.file.stat().st_size > FITS_IN_A_PROMPT if options.rlm is None else options.rlm:
    environment = {**os.environ, "RLM_ROOTS": str(options.file.resolve().parent)}
    server = StdioTransport(sys.executable, ["-I", "-m", "rlm_mcp"], env=environment, keep_alive=False)
    tools = MCPToolset(server, include_instructions=True, init_timeout=60)
    result = agent.run_sync([options.question, f"The file is {options.file.name!r}."], toolsets=[tools])
else:
    result = agent.run_sync([options.question, options.file.read_text()])
print(result.output)
