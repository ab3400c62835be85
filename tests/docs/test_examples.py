"""The examples of the README and the manual, on generated data under the names that they use.

They run as written, but for time: training jobs that an example only submits are cancelled once accepted,
and training that it waits for uses the tiny recipe.
"""

import json
import re
import shlex
import shutil

import pytest
from PIL import Image

from segcore.data.synthetic import draw_shapes, write_shapes
from tests.docs.pages import ROOT, TUTORIAL, blocks, run_script
from tests.shared_jobs import BRIEFLY

pytestmark = pytest.mark.timeout(600)

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, measure or deploy. tests/deploy covers what it can of them.
NOT_RUN = re.compile(
    r"(^|[\s/])(make|docker|pip|python -m benchmarks\S*|segserve (api|worker))\s", re.MULTILINE
)
PRELUDE = r"""
curl() {
    command curl --fail-with-body -sS "$@" >"$REPLY_FILE" || { cat "$REPLY_FILE" >&2; exit 1; }
    local job=$(sed -En '1s/^\{"id":"(\w+)","kind":"(train|tune)","status":"queued".*/\1/p' "$REPLY_FILE")
    [ -z "$job" ] || command curl -fsS -X POST -H "Authorization: Bearer $KEY" "$URL/v1/jobs/$job/cancel" >&2
    cat "$REPLY_FILE"
}
segserve() {
    if [ "$1" = train ]; then set -- "$@" --recipe tiny --minutes 0.02; fi
    command segserve "$@"
}
"""


def shell_examples(page):
    examples = [block for block in blocks(page, "sh") if not NOT_RUN.search(block)]
    for block in blocks(page, "json"):
        request = json.loads(block)
        if path := "jobs" if "kind" in request else "datasets" if "name" in request else None:
            examples.append(
                f'curl -H "Authorization: Bearer $KEY" $URL/v1/{path} --json {shlex.quote(block)}\n'
            )
    return examples


@pytest.fixture(scope="module")
def stage(embedded, tag_job, tuning_job):
    """The shared service, with the folders, datasets and models that the examples name."""
    root = embedded.data_root
    write_shapes(root / "football")
    write_shapes(root / "voc-masks", count=4, seed=1, test=0)
    for name in ("football", "voc-masks"):
        embedded.register(name)
    embedded.register("idrid", "football")
    shutil.make_archive(root / "cells", "zip", root / "voc-masks")
    (root / "new-frames").mkdir()
    for name in ("frame.jpg", "photo.jpg", "new-frames/1.jpg"):
        Image.fromarray(draw_shapes(seed=99)[0]).save(root / name)
    embedded.train("football", model_name="football", recipe=BRIEFLY)

    variables = {"URL": embedded.url, "KEY": embedded.key, "JOB": tuning_job["id"]}
    variables |= {"OTHER_URL": embedded.url, "OTHER_KEY": embedded.key, "ORT_DISABLE_TELEMETRY": "1"}
    return embedded.environment | variables | {"HOME": str(root), "REPLY_FILE": str(root.parent / "reply")}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != TUTORIAL and (shell_examples(page) or blocks(page, "python"))],
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, stage, embedded, monkeypatch):
    def local(example):
        for written, meant in {
            "127.0.0.1:8000": f"127.0.0.1:{embedded.port}",
            ".venv/bin/": "",
            "path/to/": "",
            "/srv/": "srv/",
            "RunTask(": 'RunTask(recipe={"preset": "tiny"}, ',
        }.items():
            example = example.replace(written, meant)
        # Several pages show how to register a dataset that the others take as given.
        example = re.sub(r'("name": "(?:football|voc-tags|voc-masks))"', rf'\1-{page.stem}"', example)
        return re.sub(r"time_budget_s=\d+", "time_budget_s=1", example)

    earlier = {job["id"] for job in embedded.get("/v1/jobs", limit=1000)["items"]}
    run_script(PRELUDE + local("".join(shell_examples(page))), embedded.data_root, stage)
    monkeypatch.chdir(embedded.data_root)
    for name in ("URL", "KEY", "SEGSERVE_API_KEY", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, stage[name])
    names = {}
    for example in blocks(page, "python"):
        exec(compile(local(example), page.name, "exec"), names)

    for job in embedded.get("/v1/jobs", limit=1000)["items"]:
        if job["id"] not in earlier and job["kind"] not in ("train", "tune"):
            embedded.finished(job["id"])
    for dataset in embedded.get("/v1/datasets", limit=1000)["items"]:
        if f'"{dataset["name"]}"' in local(page.read_text()):
            assert embedded.scanned(dataset["name"])["error"] is None


def test_a_failing_example_is_noticed(stage, embedded):
    with pytest.raises(AssertionError, match="there is no model"):
        run_script(
            PRELUDE + 'curl -H "Authorization: Bearer $KEY" $URL/v1/models/absent\n',
            embedded.data_root,
            stage,
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}
