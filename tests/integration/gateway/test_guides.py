"""The curl tour prints what its page says, and the examples work."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_curl_tour(gateway, operator_key, site):
    script = "".join(re.findall(r"(?s)```bash\n(.*?)```", (ROOT / "docs/gateway.md").read_text()))
    env = {"HEADRACE_URL": gateway.url, "HEADRACE_ADMIN_KEY": operator_key.api_key, "no_proxy": "*"}
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, env=site.env | env, capture_output=True, text=True)
    promised = re.findall(r"(?m)^# (.*)", script)
    assert len(promised) > 10
    assert done.stdout.splitlines() == promised, done.stderr


def test_the_node_worker(gateway, hr, site):
    env = {"HEADRACE_URL": gateway.url, "HEADRACE_API_KEY": hr.keys.create(scopes=["work"]).api_key}
    with subprocess.Popen(["node", ROOT / "examples/worker.mjs"], env=site.env | env) as worker:
        try:
            hr.wallets.top_up(40, reference="r")
            batch = hr.batches.submit(["a", "ü", 3, "c"], kind="shout").batch_id
            assert hr.batches.wait(batch, timeout_seconds=90).status == "partial"
        finally:
            worker.kill()
    tasks = hr.batches.tasks(batch).items
    assert [task.result for task in tasks] == ["A", "Ü", None, "C"]
    assert (tasks[2].attempts, tasks[2].error) == (1, "the item must be a string")
