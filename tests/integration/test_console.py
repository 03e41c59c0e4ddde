import re
import uuid
from urllib.parse import quote, urlencode

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from headrace_log.topics import Topic
from tests.support.browser import chromium
from tests.support.deployment import Deployment
from tests.support.gateway import Gateway
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

WAIT_MS = 60_000  # only ends a test that has failed
MARKUP = '<img src=x onerror=alert(1)><b class="planted">&amp; 100%25 #?\'Ü😀'
BIG = 2**63 + 1

pytestmark = pytest.mark.timeout(900)  # the first may have to install Chromium
expect.set_options(timeout=WAIT_MS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def site(browser, servers, tmp_path_factory):
    """Apart from the shared deployment: its worker takes anybody's tasks."""
    made = Deployment(servers, tmp_path_factory.mktemp("deployment"))
    try:
        made.gateway = Gateway(made, wait=False)
        made.start("worker")
        made.start_all()
        made.url = made.gateway.wait().url
        with made.client() as made.hr:
            made.key = made.hr.keys.create(scopes=["admin"], operator=True).api_key
            yield made
    finally:
        made.close()


@pytest.fixture
def workspace():
    return f"w {uuid.uuid4().hex[:6]} Ü"


@pytest.fixture
def hr(site, workspace):
    return site.hr.using(workspace=workspace)


@pytest.fixture
def page(browser, site, tmp_path):
    """Fails the test on a script error, a breach of the policy, or a request to elsewhere."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(WAIT_MS)
    faults, requested = [], []
    context.on("weberror", lambda error: faults.append(error.error.stack))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on(
        "console",
        lambda line: faults.extend(re.findall(".*(?:Security Policy|Trusted).*", line.text)),
    )
    context.on("request", lambda request: requested.append(request.url))
    page = context.new_page()
    yield page
    page.screenshot(path=tmp_path / "last.png")
    context.close()
    assert not faults
    assert requested and all(url.startswith(f"{site.url}/") for url in requested)
    assert not any(site.key in url.partition("#")[0] for url in requested)


@pytest.fixture
def visit(page, site, workspace):
    """Opens a page as the operator, once its event stream is open."""

    def go(section="", id=None, **query):
        if page.url == "about:blank":
            page.goto(f"{site.url}/#{urlencode({'key': site.key, 'workspace': workspace})}")
        path = f"{section}/{quote(id, safe='')}" if id else section
        page.goto(f"{site.url}/#/{path}?{urlencode({'workspace': workspace} | query)}")
        expect(page.get_by_label("Event stream")).to_have_text("live")

    return go


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(page, label):
    return page.get_by_role("group", name=label, exact=True).locator("strong")


def state(page):
    return page.locator(".heading .status")


def node(page, id, status):
    return page.locator(".dag").get_by_label(f"{id}, {status}", exact=True)


def confirm(page, label):
    page.get_by_role("button", name=label).click()
    page.get_by_role("dialog").get_by_role("button", name=label).click()


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def claim(hr, kind, limit=1):
    tasks = []

    def enough():
        tasks.extend(hr.tasks.claim(kind, worker_id="w", limit=limit - len(tasks), wait_seconds=1))
        return len(tasks) == limit

    wait_until(enough)
    return tasks


def run(hr, links, process_id="run"):
    ids = dict.fromkeys(id for link in links for id in link)
    definition = {
        "name": "flow",
        "nodes": [{"id": id, "handler": "step", "retries": 0} for id in ids],
        "links": [{"from": parent, "to": child} for parent, child in links],
    }
    hr.workflows.publish(definition)
    hr.processes.start("flow", process_id=process_id)


def test_the_files_are_public_under_a_strict_policy(site):
    for path in ("/", "/console/index.html", "/console/app.js", "/console/vendor/htm.LICENSE.txt"):
        response = site.gateway.root.get(path)
        policy = response.headers["content-security-policy"]
        assert response.status_code == 200
        assert "default-src 'none'" in policy and "unsafe" not in policy
    assert site.gateway.root.get("/console/..%2F__init__.py").status_code == 404


def test_the_link_signs_in_and_shared_links_hold_no_key(page, site, hr, workspace):
    hr.blocks.put("faq", {})
    page.goto(f"{site.url}/#{urlencode({'key': site.key, 'workspace': workspace})}")
    page.get_by_role("link", name="Blocks").click()
    page.get_by_role("link", name="faq").click()
    shared = page.url
    assert site.key not in shared + page.content()
    page.go_back(), page.go_back()
    assert page.url == f"{site.url}/#/?{urlencode({'workspace': workspace})}"

    tab = page.context.new_page()
    tab.goto(shared)
    expect(card(tab, "Data")).to_be_visible()
    tab.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    enter(tab, "API key", "hr_wrong")
    expect(tab.get_by_role("alert")).to_contain_text("the API key is not known")
    enter(tab, "API key", site.key)
    expect(tab.get_by_role("heading", level=1)).to_have_text("faq")
    enter(tab, "Workspace", "elsewhere")
    expect(tab.get_by_text("No blocks in this workspace yet")).to_be_visible()


def test_a_key_that_only_reads_one_workspace(page, site, hr, workspace):
    key = hr.keys.create(scopes=["read"])
    hr.blocks.put("faq", 1), hr.blocks.put("faq", 2)
    page.goto(f"{site.url}/#key={quote(key.api_key)}")
    expect(figure(page, "Pressure")).to_contain_text("%")
    expect(card(page, "Deployment")).to_contain_text("need an operator's key")
    page.get_by_role("link", name="Identifiers").click()
    expect(card(page, "Snowflake worker ids")).to_contain_text("need an operator's key")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.goto(f"{site.url}/#/blocks/faq?version=1")
    expect(page.get_by_role("button", name="Roll back")).to_be_disabled()
    page.goto(f"{site.url}/#/blocks/faq?workspace=other")
    expect(page.locator("main")).to_contain_text(f"your key is for {workspace}")
    page.get_by_role("link", name="go to your workspace").click()
    hr.keys.revoke(key.id)
    expect(page.get_by_role("alert")).to_contain_text("the API key was revoked")


def test_the_overview(page, site, visit):
    producer = Producer(site.config.client_options())
    producer.produce(site.config.topic(Topic.COMMANDS), b"junk", key=MARKUP.encode())
    assert producer.flush(60) == 0
    wait_until(lambda: site.hr.dead_letters.list().items)
    visit()
    expect(card(page, "Partitions").locator("tbody tr")).to_have_count(site.log.partitions)
    expect(card(page, "Workers")).to_contain_text("noop")
    expect(card(page, "Dead letters")).to_contain_text("<img src=x")
    expect(figure(page, "Dead letters")).to_have_text("1")
    expect(figure(page, "Throughput")).to_have_text(re.compile(r"^[\d,]+$"))


def test_a_block_is_live_and_rolls_back(page, hr, visit):
    hr.blocks.put("faq", {"status": "new", "id": BIG, "tags": ["a"], "constructor": 1})
    visit("blocks", "faq")
    expect(card(page, "Data")).to_contain_text(str(BIG))
    hr.using(source="user").blocks.set("faq", "status", "paused")
    hr.using(source="polling").blocks.set("faq", "status", "queued")
    hr.blocks.merge_patch("faq", {"id": BIG + 1, "constructor": None})
    changes = card(page, "Changes")
    expect(changes.locator("ins")).to_have_text([str(BIG + 1)])
    expect(changes.locator("del")).to_have_text([str(BIG), "1"])
    expect(page.locator(".line", has_text="paused").locator(".owner")).to_have_text("user")
    expect(page.locator(".ignored")).to_contain_text('"queued"')
    expect(page.locator(".ignored")).to_contain_text("user owned /status, and outranks polling")

    page.get_by_label("Version", exact=True).press("ArrowLeft")
    expect(changes.locator("ins")).to_have_text(['"paused"'])
    page.reload()
    expect(changes.locator("del")).to_have_text(['"new"'])
    confirm(page, "Roll back to version 2")
    expect(page.locator(".slider")).to_contain_text("Version 4 of 4")
    assert hr.blocks.get("faq").data == hr.blocks.get("faq", version=2).data

    hr.blocks.delete("faq")
    expect(state(page)).to_have_text("deleted")
    confirm(page, "Roll back to version 4")
    expect(state(page)).to_have_count(0)
    assert hr.blocks.get("faq").data["id"] == BIG


def test_a_rollback_does_not_undo_a_write_that_its_user_has_not_seen(page, hr, visit):
    hr.blocks.put("faq", 1), hr.blocks.put("faq", 2)
    visit("blocks", "faq", version=1)
    page.get_by_role("button", name="Roll back").click()
    hr.blocks.put("faq", 3)
    expect(page.locator(".slider")).to_contain_text("of 3")
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("dialog")).to_contain_text("VERSION_MISMATCH")
    assert hr.blocks.get("faq").data == 3


def test_search_and_paging(page, hr, visit):
    with hr.pipeline() as pipeline:
        for n in range(30):
            pipeline.blocks.put(f"b{n:02}", {"n": n}, type="odd" if n % 2 else "even")
    visit("blocks")
    ids = page.locator("tbody .id")
    expect(ids).to_have_count(25)
    page.get_by_role("button", name="Next").click()
    expect(ids).to_have_text([f"b{n}" for n in range(25, 30)])
    page.get_by_role("button", name="Previous").click()
    expect(ids).to_have_count(25)
    enter(page, "Type", "odd")
    expect(ids).to_have_count(15)
    page.get_by_label("Data contains").fill('{"n": 7}')
    hr.blocks.put("a", {}, type="odd")  # a live update must not take what is being typed
    expect(ids).to_have_count(16)
    page.keyboard.press("Enter")
    expect(ids).to_have_text(["b07"])
    enter(page, "Data contains", "{")
    expect(page.get_by_role("alert")).to_contain_text("INVALID_REQUEST")
    page.get_by_role("heading", level=1).click()
    page.keyboard.type("/nothing\n")
    expect(page.get_by_role("alert")).to_contain_text("NOT_FOUND")


def test_a_batch_its_webhook_and_the_ledger(page, hr, visit):
    visit("batches")
    expect(page.get_by_text("No batches in this workspace yet")).to_be_visible()
    hr.wallets.top_up(100, reference="invoice-7")
    with Receiver(lambda posted: (500, {}, b"")) as receiver:
        url = receiver.listen().url
        batch_id = hr.batches.submit(["a", "b", "c"], kind="paint", webhook_url=url).batch_id
        page.get_by_role("link", name=batch_id).click()
        good, bad = claim(hr, "paint", 2)
        hr.tasks.complete(good.token, {"id": BIG})
        hr.tasks.fail(bad.token, MARKUP, retryable=False)
        expect(card(page, "Tasks")).to_contain_text(str(BIG))
        page.get_by_role("button", name="Show failed tasks").click()
        expect(card(page, "Tasks").locator(".error")).to_have_text([MARKUP])
        confirm(page, "Cancel batch")
        expect(figure(page, "Refunded")).to_have_text("20")
        expect(card(page, "Webhook").locator("tbody tr").first).to_contain_text("500")
        receiver.answer = lambda posted: (204, {}, b"")
        confirm(page, "Resend")
        expect(card(page, "Webhook").locator(".status")).to_have_text("delivered")
    page.get_by_role("link", name="Wallet").click()
    expect(figure(page, "Available")).to_have_text("90")
    expect(card(page, "Ledger").locator(".status")).to_have_count(4)
    expect(card(page, "Ledger")).to_contain_text("invoice-7")


def test_a_process_is_live_and_is_retried_and_cancelled(page, hr, visit):
    run(hr, [("fetch", "parse"), ("parse", "store")])
    visit("processes")
    page.get_by_role("link", name="run", exact=True).click()
    expect(node(page, "fetch", "queued")).to_be_visible()
    hr.tasks.complete(claim(hr, "step")[0].token, {"rows": 3})
    hr.tasks.fail(claim(hr, "step")[0].token, "no such column", retryable=False)
    expect(node(page, "store", "skipped")).to_be_visible()
    node(page, "fetch", "done").click()
    expect(card(page, "fetch")).to_contain_text("rows")
    page.keyboard.press("ArrowDown")
    expect(node(page, "parse", "failed")).to_be_focused()
    expect(card(page, "parse").locator(".timeline")).to_contain_text("Attempt 1: no such column")

    confirm(page, "Retry")
    expect(state(page)).to_have_text("running")
    hr.tasks.complete(claim(hr, "step")[0].token)
    expect(node(page, "parse", "done")).to_be_visible()
    confirm(page, "Cancel process")
    expect(node(page, "store", "cancelled")).to_be_visible()
    assert hr.processes.get("run").status == "cancelled"


def test_a_dag_of_1001_nodes_can_be_read_and_used(page, hr, visit):
    run(hr, [(f"part-{n}", "join") for n in range(1000)])
    visit("processes", "run")
    expect(page.locator(".node")).to_have_count(1001)
    boxes = page.locator(".node").evaluate_all(
        """nodes => nodes.map(node => {
            const label = node.querySelector("b"), pane = node.closest(".dag");
            const { left, right, top, bottom } = node.getBoundingClientRect();
            const readable = label.scrollWidth <= label.clientWidth
                && parseFloat(getComputedStyle(label).fontSize) >= 12
                && right <= pane.getBoundingClientRect().right;
            return [left, right, top, bottom, readable];
        })"""
    )
    assert all(readable for *_, readable in boxes)
    for i, (left, right, top, bottom, _) in enumerate(boxes):
        assert not any(
            left < b[1] and b[0] < right and top < b[3] and b[2] < bottom for b in boxes[:i]
        )

    # What keeps it quick: an update touches the nodes that changed, and no others.
    page.locator(".dag").evaluate(
        """dag => {
            window.touched = new Set();
            const note = changes => changes.forEach(change => touched.add(change.target));
            const all = { subtree: true, childList: true, attributes: true, characterData: true };
            new MutationObserver(note).observe(dag, all);
        }"""
    )
    *good, bad = claim(hr, "step", 5)
    for task in good:
        hr.tasks.complete(task.token)
    hr.tasks.fail(bad.token, "out of memory", retryable=False)
    expect(node(page, "join", "skipped")).to_be_attached()
    assert 6 <= page.evaluate("touched.size") < 30

    enter(page, "Find a node", "part-777")
    expect(page.locator(".node[aria-pressed=true]")).to_have_attribute("title", "part-777")
    expect(page.locator(".node[aria-pressed=true]")).to_be_in_viewport()
    page.get_by_role("button", name="1 failed").click()
    expect(node(page, bad.node_id, "failed")).to_be_in_viewport()
    expect(card(page, bad.node_id)).to_contain_text("out of memory")


def test_sequences_worker_ids_and_leases(page, hr, visit):
    visit("ids")
    orders = hr.ids.sequence("shop", "order-id")
    orders.next()
    expect(card(page, "Sequences")).to_contain_text("order-id")
    expect(card(page, "Sequences")).to_contain_text("%")
    expect(card(page, "Snowflake worker ids").locator(".status").first).to_have_text("held")
    page.get_by_role("link", name="Leases").click()
    lease = hr.leases.acquire("deploy", holder="ci", ttl_seconds=600)
    expect(page.locator("tbody")).to_contain_text(str(lease.token))
    enter(page, "Name", "deploy")
    hr.leases.release("deploy", token=lease.token)
    expect(page.locator("tbody .status")).to_have_text("released")


def test_markup_stays_text(page, hr, visit):
    hr.blocks.put(MARKUP, {MARKUP: "<script>alert(1)</script>"}, type=MARKUP)
    run(hr, [(MARKUP, "after")], process_id=MARKUP)
    hr.tasks.fail(claim(hr, "step")[0].token, MARKUP, retryable=False)
    planted = page.locator("main img, main script, .planted")

    visit("blocks")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(card(page, "Data")).to_contain_text(f'{MARKUP}"<script>alert(1)</script>"')
    expect(planted).to_have_count(0)
    visit("processes", MARKUP, node=MARKUP)
    expect(node(page, MARKUP, "failed")).to_be_visible()
    expect(card(page, MARKUP).locator(".problem")).to_have_text(MARKUP)
    expect(planted).to_have_count(0)
    visit("batches", MARKUP)
    expect(page.get_by_role("alert")).to_contain_text("<img src=x")
    expect(planted).to_have_count(0)


def test_it_says_when_it_is_cut_off_and_then_catches_up(page, hr, visit):
    visit("leases")
    expect(page.get_by_text("No leases in this workspace yet")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_role("link", name="Blocks").click()
    expect(page.get_by_role("alert")).to_contain_text("the gateway does not answer")
    expect(page.get_by_label("Event stream")).to_have_text("reconnecting")
    hr.blocks.put("meanwhile", {})
    page.context.set_offline(False)
    expect(page.get_by_role("link", name="meanwhile")).to_be_visible()
    expect(page.get_by_label("Event stream")).to_have_text("live")


def test_the_theme_follows_the_system_until_one_is_chosen(page, visit):
    light, dark = "rgb(246, 247, 249)", "rgb(14, 18, 23)"
    visit("wallet")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)
