"""Routes a process's commands and timers."""

from headrace_schemas.errors import Code, Refused
from headrace_schemas.messages import AnyEvent, Command
from headrace_schemas.processes import commands, facts, follow_ups
from headrace_schemas.processes.nouns import NodeStatus, ProcessStatus
from headrace_schemas.tasks.owners import Ending, ReportToProcess
from headrace_streams.deciders.base import Changes, Decider, Parts, Verdict
from headrace_streams.deciders.processes import evolution, flow, payloads, reruns, starts
from headrace_streams.deciders.processes.flow import Flow
from headrace_streams.deciders.processes.rows import ROWS, ProcessRow, Step, node_at, progress_at


class ProcessDecider(Decider[ProcessRow]):
    kind = commands.PROCESS
    rows = ROWS

    def decide(self, decision: Step, command: Command) -> Verdict:
        # News for a process that was cancelled meanwhile is dropped.
        running = decision.root is not None and decision.root.status is ProcessStatus.RUNNING
        match command:
            case ReportToProcess():
                if running:
                    _hear_queue(decision, command)
            case follow_ups.ReportChildEnd():
                if running:
                    _hear_child(decision, command)
            case follow_ups.AdoptResults():
                if running:
                    reruns.adopt(decision, command)
            case follow_ups.CancelChild():
                if running:
                    flow.cancel(decision)
            case follow_ups.BeginProcess():
                starts.begin(decision, command)
            case follow_ups.DeclineStart():
                starts.decline(decision, command)
            case follow_ups.PrepareRerun():
                starts.prepare_rerun(decision, command)
            case follow_ups.LendResults():
                reruns.lend(decision, command)
            case commands.StartProcess() | commands.RerunProcess():
                return starts.request(decision, command)
            case commands.OpenProcess():
                if created := decision.root is None:
                    decision.emit(facts.ProcessStarted(None, command.input, command.meta))
                return starts.state(decision, created=created)
            case _:
                return _serve(decision, command)
        return None

    def wake(self, decision: Step, part: str) -> None:
        index, moves = int(part.partition("/")[2]), Flow(decision)
        progress = progress_at(decision, index)
        if progress.status is NodeStatus.QUEUED:
            moves.start_here(index)
        elif progress.child_id:
            flow.cancel_child(decision, progress.child_id)
            seconds = node_at(decision, index).spec.timeout_seconds
            moves.fail_child(index, f"timed out after {seconds:g} s", None)
        else:
            moves.succeed(index, None, 1)
        moves.finish()

    def evolve(
        self, root: ProcessRow | None, parts: Parts, event: AnyEvent
    ) -> tuple[ProcessRow, Changes]:
        changes: evolution.Draft = {}
        if root is None:
            return evolution.begin(event.body, changes), changes
        return evolution.apply(root, parts, event.body, changes), changes


def _serve(decision: Step, command: Command) -> Verdict:
    id = decision.key.id
    if (root := decision.root) is None:
        raise commands.no_such_process(id)
    running = root.status is ProcessStatus.RUNNING

    def refusal(why: str) -> Refused:
        message = f"the process {id!r} is {root.status}: {why}"
        return Refused(Code.INVALID_STATE, message, {"status": root.status.value})

    match command:
        case commands.ReadNodePayload():
            return payloads.read_page(decision, command)
        case commands.EmitCustomEvent():
            if not running:
                raise refusal("it takes no more events")
            where = command.node_id, command.executor_id
            decision.emit(facts.CustomEventEmitted(command.name, command.payload, *where))
        case commands.RetryProcess():
            if root.status is not ProcessStatus.FAILED or not root.workflow:
                raise refusal("only a failed run of a workflow can be retried")
            flow.retry(decision)
        case commands.CancelProcess() if running:
            flow.cancel(decision)
        case commands.CloseProcess():
            if not running or root.workflow:
                raise refusal("only a running process with no workflow can be closed")
            status = ProcessStatus.DONE if command.error is None else ProcessStatus.FAILED
            decision.emit(facts.ProcessEnded(status, command.result, command.error, []))
    return starts.state(decision)


def _hear_queue(decision: Step, report: ReportToProcess) -> None:
    for start in report.started:
        if progress_at(decision, start.index).status is NodeStatus.QUEUED:
            id = node_at(decision, start.index).spec.id
            decision.emit(facts.NodeStarted(start.index, id, start.worker_id))
    for retry in report.retried:
        id = node_at(decision, retry.index).spec.id
        decision.emit(
            facts.NodeAttemptFailed(retry.index, id, retry.error, retry.attempt, retry.worker_id)
        )
    moves = Flow(decision)
    for outcome in report.ended:
        if outcome.ending is Ending.SUCCEEDED:
            moves.succeed(outcome.index, outcome.result, outcome.attempts, outcome.worker_id)
        else:
            moves.fail(outcome.index, outcome.error, outcome.attempts, outcome.worker_id)
    moves.finish()


def _hear_child(decision: Step, report: follow_ups.ReportChildEnd) -> None:
    index, child_id, moves = report.index, report.child_id, Flow(decision)
    progress = progress_at(decision, index)
    if progress.status is not NodeStatus.RUNNING or progress.child_id != child_id:
        return
    if report.status is ProcessStatus.FAILED:
        moves.fail_child(index, report.error, child_id)
    elif report.status is ProcessStatus.CANCELLED:
        error = report.error or f"the child process {child_id} was cancelled"
        moves.fail(index, error, progress.failures + 1)
    elif report.result is None:
        error = "the results of the child's last nodes together pass the limits of a document"
        moves.fail(index, error, progress.failures + 1)
    else:
        moves.succeed(index, report.result, progress.failures + 1)
    moves.finish()
