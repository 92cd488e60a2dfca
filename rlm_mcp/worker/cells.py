"""Run a cell as a notebook would."""

import ast
import codeop
import traceback
from types import CodeType
from typing import Any

import rlm_mcp
from rlm_mcp.errors import RlmError
from rlm_mcp.helpers.core.results import Stopped
from rlm_mcp.helpers.explore.shape import summary
from rlm_mcp.protocol.commands import Facts
from rlm_mcp.worker import charts, policy, provenance
from rlm_mcp.worker.namespace import remember_source, rlm, variables
from rlm_mcp.worker.output import KEPT_CHARACTERS, Output, bounded_repr
from rlm_mcp.worker.state import state

_OUR_CODE = tuple(rlm_mcp.__path__)
_LIBRARY_FRAMES_SHOWN = 2


def compile_cell(tree: ast.Module, filename: str) -> list[tuple[ast.stmt, CodeType]]:
    """Each statement by itself, so that evidence can be told apart. If the last is an expression, it gives a value."""
    compiler: Any = codeop.Compile()  # It remembers `from __future__` for the statements that follow.
    return [
        (statement, compiler(ast.Expression(statement.value), filename, "eval"))
        if isinstance(statement, ast.Expr) and statement is tree.body[-1]
        else (statement, compiler(ast.Module([statement], []), filename, "exec"))
        for statement in tree.body
    ]


def run_cell(source: str, step: int, output: Output, guarded: bool, facts: Facts) -> list[str]:
    """Returns the names that its top level assigned. Should it raise, `facts` says how far it got."""
    filename = f"<cell {step}>"
    state.cells[filename] = source
    remember_source(filename, source)
    tree = ast.parse(source, filename)
    if guarded:
        policy.check(tree, variables)
    value = None
    for number, (statement, code) in enumerate(compile_cell(tree, filename)):
        facts["statements_run"] = number
        with provenance.of_statement(statement):
            value = eval(code, variables)
    if value is not None and not source.rstrip().endswith(";"):
        _show(value, output)
    return _assigned_names(tree)


def _show(value: object, output: Output) -> None:
    charts.show(value)
    text, whole = bounded_repr(value, KEPT_CHARACTERS // 4)
    output.start_line()
    output.write(text if whole else f"{text}… (the start of a {summary(value)})")


def _assigned_names(tree: ast.Module) -> list[str]:
    assignments = [statement for statement in tree.body if isinstance(statement, ast.Assign)]
    targets = [target for assignment in assignments for target in assignment.targets]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def explain(error: BaseException) -> str:
    """A traceback in the cell's own lines, with advice where the cause is ours."""
    report = traceback.TracebackException.from_exception(error)
    is_ours = isinstance(error, RlmError | SyntaxError | Stopped)
    chained: traceback.TracebackException | None = report
    while chained:
        chained.stack[:] = _frames_worth_showing(chained.stack, is_ours)
        chained = chained.__cause__ or chained.__context__
    if isinstance(error, Stopped):
        return "".join(["It was here:\n", *report.stack.format()]).rstrip() if report.stack else ""
    if isinstance(error, RlmError | OSError) and not report.stack:
        return str(error)
    text = "".join(report.format(chain=not isinstance(error, RlmError))).replace("rlm_mcp.errors.", "")
    return f"{text}{_advice(error, report.stack)}".rstrip()


def _frames_worth_showing(stack: traceback.StackSummary, is_ours: bool) -> list[traceback.FrameSummary]:
    in_cells = [frame for frame in stack if frame.filename in state.cells]
    if is_ours or (stack and stack[-1].filename in state.cells):
        return in_cells
    libraries = [f for f in stack if f.filename not in state.cells and not f.filename.startswith(_OUR_CODE)]
    return in_cells + libraries[-_LIBRARY_FRAMES_SHOWN:]


def _advice(error: BaseException, stack: traceback.StackSummary) -> str:
    line = (stack[-1].line or "") if stack else ""
    if isinstance(error, TypeError) and "not callable" in str(error):
        for name in vars(rlm):
            if f"{name}(" in line and not callable(variables.get(name, print)):
                return f"Your variable `{name}` shadows the helper. `from rlm import {name}` brings it back."
    if isinstance(error, NameError) and (error.name or "").startswith("rlm_"):
        return "The server's tools, such as rlm_write, are called outside a cell. help() lists what a cell can call."
    if isinstance(error, SystemExit):
        return "A cell cannot end the sandbox. To finish the task, call rlm_complete."
    if isinstance(error, EOFError) and "input(" in line:
        return "Nobody can type into the sandbox."
    if isinstance(error, ModuleNotFoundError):
        return "The sandbox has the standard library and what is installed beside rlm-mcp."
    if isinstance(error, PermissionError) and not isinstance(error, RlmError):
        return "The sandbox only reads, inside the roots. To save a variable, call the tool rlm_write."
    return ""
