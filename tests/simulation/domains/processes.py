"""Random DAGs with sleeps and children are published, run, cancelled, retried and rerun."""

from collections import Counter

from headrace_schemas.processes import commands as c
from headrace_schemas.workflows import messages as m
from headrace_schemas.workflows.nouns import Language
from tests.simulation.callers import refused
from tests.simulation.domains.base import Domain
from tests.simulation.domains.settings import KINDS
from tests.simulation.domains.tasks import Tasks, completions
from tests.simulation.scheduler import require

_CATALOG = m.catalog_key("acme")
_OPEN = ("pending", "queued")


class Processes(Domain):
    needs = (Tasks,)

    def start(self):
        self._running, self._ids, self._published = set(), [], set()
        for _ in range(2):
            self.world.script(self._act, 0.8)

    def _act(self):
        draw, luck = self.random.choice, self.random.random()
        if len(self._published) < 2 or luck < 0.08:
            self._publish(
                draw(sorted({"child", "parent"} - self._published) or ("child", "parent"))
            )
            return
        id = f"process-{self.random.randrange(25)}"
        if luck < 0.35 or not self._ids:
            command = c.StartProcess(draw(("parent", "parent", "child")), 0, id, {})
        elif luck < 0.5:
            command = c.RerunProcess(draw(self._ids), draw((0, 1)), draw((None, "n0", "n2")))
        elif luck < 0.54:
            command = c.OpenProcess(None, {})
        else:
            event = c.EmitCustomEvent("note", self.world.unique())
            command = draw([c.RetryProcess(), c.RetryProcess(), c.CancelProcess(), event, event])
            id = draw(self._ids[-4:] + self._children()[-1:])
        reply = self.ask(c.process_key("acme", id), command)
        if not refused(reply) and reply.created:
            self._ids.append(id)

    def _children(self):
        granted = self.world.domain(Tasks).granted.values()
        return [owner for owner, task in granted if task.name and owner not in self._ids]

    def _publish(self, name):
        draw, nodes, links = self.random.choice, [], []
        for place in range(self.random.randint(1, 6 if name == "parent" else 3)):
            id, luck = f"n{place}", self.random.random()
            terms = {"retries": draw((0, 0, 1)), "timeout_seconds": draw((None, None, 1.0))}
            if luck < 0.15:
                nodes.append(m.NodeSpec(id, "sleep", config={"seconds": draw((0.0, 0.5))}))
            elif luck < 0.4 and name == "parent":
                nodes.append(m.NodeSpec(id, workflow="child", **terms))
            else:
                nodes.append(m.NodeSpec(id, draw(KINDS), **terms))
            links += [m.Link(f"n{above}", id) for above in range(place) if draw(range(3)) == 0]
        code = [m.CodeSpec("code", Language.PYTHON, f"result = {draw(range(2))}")]
        triggers = [m.TriggerSpec(name, f"{name}/{draw(range(2))}")][: draw(range(2))]
        command = m.PublishWorkflow(name, "", nodes, links, code, triggers)
        if not refused(self.ask(_CATALOG, command)):
            self._published.add(name)

    def observe(self, event):
        if event.type == "ProcessEnded":
            self._running.discard(event.id)
        elif event.type == "ProcessRetried" or (event.type == "ProcessStarted" and event.body.plan):
            self._running.add(event.id)

    def unfinished(self):
        return self._running and f"these processes still run: {sorted(self._running)}"

    def check(self, history):
        definitions = _check_catalog(history)
        processes, (_, stale) = history.entities(c.PROCESS), completions(history)
        for key, events in processes.items():
            require(events[0].type == "ProcessStarted", f"{key} began with {events[0]}")
            plan = events[0].body.plan
            _follow(events, plan and definitions[plan.workflow, plan.version], stale)
        created = Counter()
        notes = Counter(e.body.payload for e in history.events(c.PROCESS, "CustomEventEmitted"))
        for call, reply in history.replies(c.PROCESS):
            if isinstance(call.command, c.EmitCustomEvent):
                count = notes[call.command.payload]
                require(count == (not refused(reply)), f"{call} got {reply}, and {count} events")
            if not refused(reply):
                require(call.key in processes, f"{call} got {reply}, but there is no such process")
                created[call.key] += reply.created
        require(max(created.values(), default=0) <= 1, f"a process was created twice: {created}")


def _check_catalog(history):
    """Gives each version's definition, as it was sent."""
    definitions, versions = {}, Counter()
    for entry in history.entries(m.CATALOG):
        if isinstance(command := entry.command, m.PublishWorkflow):
            last = definitions.get((command.name, versions[command.name]))
            if created := not last or (command.nodes, command.links) != (last.nodes, last.links):
                versions[command.name] += 1
                definitions[command.name, versions[command.name]] = command
            entry.expect((versions[command.name], created))
    history.compare(m.CATALOG, lambda reply: (reply.version, reply.created))
    return definitions


def _follow(events, definition, stale):
    nodes, links = (definition.nodes, definition.links) if definition else ((), ())
    parents = {node.id: [it.parent for it in links if it.child == node.id] for node in nodes}
    states, ended = dict.fromkeys(parents, "pending"), None

    def move(ids, allowed, to):
        for id in ids:
            require(states[id] in allowed, f"{id} was {states[id]} at {event}")
            states[id] = to

    def parents_are_done(id):
        require(all(states[p] == "done" for p in parents[id]), f"{id} was early, at {event}")

    for event in events[1:]:
        fact = event.body
        listed = [node.node_id for node in getattr(fact, "nodes", ())]
        require(ended == ("failed" if event.type == "ProcessRetried" else None), f"late: {event}")
        match event.type:
            case "NodesQueued":
                move(listed, ["pending"], "queued")
                for id in listed:
                    parents_are_done(id)
            case "NodeStarted" | "NodeAttemptFailed":
                move([fact.node_id], ["queued"], "queued")
            case "NodeSucceeded":
                move([fact.node_id], ["pending" if fact.reused else "queued"], "done")
                parents_are_done(fact.node_id)
                require(str(fact.result) not in stale, f"{event} kept a refused result")
            case "NodeFailed":
                move([fact.node_id], ["queued"], "failed")
            case "NodesSkipped":
                move(listed, ["pending"], "skipped")
                for id in listed:
                    above = {states[parent] for parent in parents[id]}
                    require(above & {"failed", "skipped"}, f"{id} was skipped for nothing: {event}")
            case "ProcessRetried":
                move(listed, ["failed", "skipped"], "pending")
                ended = None
            case "ProcessEnded":
                move([node.node_id for node in fact.cancelled], _OPEN, "cancelled")
                ended, left = fact.status, set(states.values())
                require(not left & set(_OPEN), f"{event} left {states}")
                if ended != "cancelled":
                    require((ended == "done") == (left == {"done"}), f"{event} left {states}")
            case "ProcessStarted":
                require(False, f"a second start: {event}")
