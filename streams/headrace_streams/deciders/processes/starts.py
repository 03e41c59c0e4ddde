"""The way from a caller's start, or a parent's, to a process that exists."""

from headrace_schemas.errors import Code
from headrace_schemas.messages import Refusal
from headrace_schemas.processes.commands import (
    ProcessState,
    RerunProcess,
    StartProcess,
    no_such_process,
    process_key,
)
from headrace_schemas.processes.facts import ProcessStarted
from headrace_schemas.processes.follow_ups import (
    BeginProcess,
    DeclineStart,
    FetchPlan,
    Launch,
    ParentNode,
    PrepareRerun,
    ReportChildEnd,
)
from headrace_schemas.processes.nouns import ProcessStatus
from headrace_schemas.workflows.messages import catalog_key
from headrace_streams.deciders.base import PARKED, Verdict
from headrace_streams.deciders.processes import flow, reruns
from headrace_streams.deciders.processes.rows import INPUT, Step, ValueRow, need, outline, root_of


def state(decision: Step, *, created: bool = False) -> ProcessState:
    root = root_of(decision)
    return ProcessState(root.workflow, root.version, root.status, created)


def request(decision: Step, command: StartProcess | RerunProcess) -> Verdict:
    if decision.root:
        return state(decision)
    workspace, _, id = decision.key
    if isinstance(command, StartProcess):
        _fetch(decision, Launch(id, command.workflow, command.version, command.input, command.meta))
    else:
        prepare = PrepareRerun(id, command.version, command.from_node, source=decision.source)
        decision.follow_up(process_key(workspace, command.origin_id), prepare)
    return PARKED


def prepare_rerun(decision: Step, command: PrepareRerun) -> None:
    root, (workspace, _, id) = decision.root, decision.key
    if root and root.workflow:
        given = need(decision, INPUT, ValueRow).value, outline(decision).meta
        target = command.process_id, root.workflow, command.version
        _fetch(decision, Launch(*target, *given, origin_id=id, from_node=command.from_node))
        return
    if root:
        declined = DeclineStart(Code.INVALID_STATE.value, f"the process {id!r} has no workflow")
    else:
        declined = DeclineStart(Code.NOT_FOUND.value, no_such_process(id).message)
    decision.follow_up(process_key(workspace, command.process_id), declined)


def begin(decision: Step, command: BeginProcess) -> None:
    launch, root = command.launch, decision.root
    if root is None:
        rerun = launch.origin_id, launch.from_node
        decision.emit(
            ProcessStarted(command.plan, launch.input, launch.meta, launch.parent, *rerun)
        )
        reruns.borrow_or_run(decision, 0)
    elif launch.parent and launch.parent != root.parent:
        _disappoint(decision, launch.parent, "another process has the child's id")
    elif launch.parent and root.status is ProcessStatus.FAILED:
        flow.retry(decision)
    elif launch.parent and root.status is not ProcessStatus.RUNNING:
        flow.tell_parent(decision)  # it was retried by hand, and has ended since
    if not launch.parent:
        decision.answer(decision.command_id, state(decision, created=root is None))


def decline(decision: Step, command: DeclineStart) -> None:
    if command.parent:
        _disappoint(decision, command.parent, command.message)
    else:
        refusal = Refusal(command.code, command.message, {})
        decision.answer(decision.command_id, state(decision) if decision.root else refusal)


def _fetch(decision: Step, launch: Launch) -> None:
    command = FetchPlan(launch, source=decision.source)
    decision.follow_up(catalog_key(decision.key.workspace), command)


def _disappoint(decision: Step, parent: ParentNode, error: str) -> None:
    report = ReportChildEnd(parent.index, decision.key.id, ProcessStatus.CANCELLED, None, error)
    decision.follow_up(process_key(decision.key.workspace, parent.process_id), report)
