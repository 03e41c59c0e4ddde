"""A `World` with the calls of a customer and of a worker."""

from headrace_schemas.batches import CancelBatch, batch_key
from headrace_schemas.settings import SETTINGS, SetKind
from headrace_schemas.tasks.queues import queue_key
from headrace_schemas.tasks.workers import AttemptEnd, AttemptResult, Claim, ClaimTasks, FinishTasks
from headrace_schemas.wallets import Balance, BatchSettled, SubmitBatch, TopUp, wallet_key
from headrace_streams.deciders.base import ROOT
from tests.support.world import World

QUEUE = queue_key("default")


class BatchWorld(World):
    """Unless `prompt`, follow-ups wait until the test delivers them."""

    prompt = True

    def do(self, key, command):
        return self.send(key, command, settle=self.prompt)

    def top_up(self, amount, reference="first", workspace="acme"):
        return self.do(wallet_key(workspace), TopUp(amount, reference)).balance

    def set_price(self, price):
        self.do(SETTINGS, SetKind("default", price))

    def submit(self, items, request_id="r", workspace="acme", **terms):
        return self.do(wallet_key(workspace), SubmitBatch(request_id, list(items), **terms))

    def cancel(self, batch_id, workspace="acme"):
        return self.do(batch_key(workspace, batch_id), CancelBatch())

    def claim(self, limit=1000, lease_seconds=3600):
        reply = self.do(QUEUE, ClaimTasks(Claim("w", limit, lease_seconds)))
        return [task for share in reply.granted for task in share.tasks]

    def finish(self, tasks, end=AttemptEnd.COMPLETED):
        """Gives the tokens that were refused."""
        return self.do(QUEUE, FinishTasks([AttemptResult(t.token, end) for t in tasks])).stale

    def balance(self, workspace="acme"):
        row = self.part(wallet_key(workspace), ROOT)
        return row.balance if row else Balance()

    def credits(self):
        balance = self.balance()
        return balance.available, balance.frozen, balance.spent

    def settlement(self):
        (settled,) = self.bodies(BatchSettled)
        progress = settled.progress
        return settled.status, progress.succeeded, progress.failed, progress.cancelled
