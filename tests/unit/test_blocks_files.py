import json
from types import SimpleNamespace

import pytest

from headrace.files.blocks import FRAME_ID, canvas_of, read_blocks
from headrace_schemas.errors import Refused


@pytest.fixture
def read(tmp_path):
    def read(content):
        file = tmp_path / "file"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return [
            SimpleNamespace(**item._replace(place=None)._asdict()) for item in read_blocks(file)
        ]

    return read


@pytest.mark.parametrize(
    "name", ["template-agentic-rag", "workspace-getting-started", "workspace-rag"]
)
def test_a_canvas_gives_the_same_blocks_however_it_was_saved(read, shared_data, name):
    text = (shared_data / "canvases" / f"{name}.json").read_text()
    clean = read(text)
    assert read("\ufeff" + text) == read(text.replace("\n", "\r\n") + "\r\n") == clean
    canvas = json.loads(text)
    blocks = canvas.get("workflow", canvas)["blocks"]
    lines = [json.dumps(block, ensure_ascii=False) for block in blocks]
    for other in (json.dumps(blocks), "\n".join(lines), "\ufeff\r\n" + "\r\n\r\n".join(lines)):
        assert read(other) == clean[: len(blocks)]


def test_export_adds_nothing_that_an_item_lacked(read):
    canvas = {"blocks": [{"id": "z", "data": None}, {"id": "a"}], "edges": [{"id": "e", "to": "a"}]}
    assert canvas_of(reversed(read(json.dumps(canvas)))) == canvas


def test_export_follows_later_deletes_and_creations(read):
    _, kept, frame = read('{"blocks": [{"id": "gone"}, {"id": "kept"}], "zoom": 2}')
    assert frame.id == FRAME_ID
    blocks = [*read('{"id": "added"}'), kept, frame]
    assert canvas_of(blocks) == {"blocks": [{"id": "kept"}, {"id": "added"}], "zoom": 2}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (" \n", "the file is empty"),
        ("[]".encode("utf-16"), "not UTF-8"),
        ('{"id": "a"}\n\n{"id": }', "line 3, column 8: not JSON"),
        ('{"id": "a"}\n{"id": "a"}', "line 2: the id 'a' is also at line 1"),
        ('[{"id": "a"}, 5]', "item [1]: a block must be an object"),
        ('{"workflow": {"blocks": [{"id": 1}]}}', "workflow.blocks[0]: the id must be text"),
        ('{"blocks": [], "edges": [{"id": "a/b"}]}', "edges[0]: the id may not hold '/'"),
        ('{"blocks": {}}', "blocks must be a list"),
        ('{"id": "a", "data": 1e400}', "line 1: `data` holds inf"),
        ('{"id": "a", "style": "\\u0000"}', "U+0000"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(read, content, said):
    with pytest.raises(Refused) as caught:
        read(content)
    assert said in caught.value.message
