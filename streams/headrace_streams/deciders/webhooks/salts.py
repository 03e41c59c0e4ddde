"""A workspace's secret derives from the master key and a salt, so the log holds no secret."""

from headrace_schemas.fields import SECOND
from headrace_schemas.messages import AnyEvent, Command
from headrace_schemas.webhooks import (
    WEBHOOK_SECRET,
    RotateWebhookSalt,
    WebhookSaltRotated,
    WebhookSalts,
)
from headrace_streams.deciders.base import NO_CHANGES, Changes, Decider, Decision, Parts, Row


class SaltRow(Row, frozen=True):
    salt: str = ""
    previous: str = ""
    previous_until_us: int = 0


class SaltDecider(Decider[SaltRow]):
    kind = WEBHOOK_SECRET
    rows = (SaltRow,)

    def decide(self, decision: Decision[SaltRow], command: Command) -> WebhookSalts:
        if isinstance(command, RotateWebhookSalt):
            old = decision.root or SaltRow()
            until = decision.now + round(command.overlap_seconds * SECOND)
            decision.emit(WebhookSaltRotated(decision.digest("salt").hex(), old.salt, until))
        row = decision.root or SaltRow()
        if row.previous_until_us <= decision.now:
            return WebhookSalts(row.salt)
        return WebhookSalts(row.salt, row.previous, row.previous_until_us)

    def evolve(
        self, root: SaltRow | None, parts: Parts, event: AnyEvent
    ) -> tuple[SaltRow, Changes]:
        body = event.body
        return SaltRow(body.salt, body.previous, body.previous_until_us), NO_CHANGES
