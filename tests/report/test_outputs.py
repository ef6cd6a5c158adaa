import html
import json
import os
import re
import shutil

import pytest

from tests.profiles.logs import folder
from tests.report.runs import READ_ALL, record
from tests.support.commands import run
from tests.support.needs import need

NAMES = ["<img src=x onerror=alert(1)>", "[bold red]a[red]:smile:", "a|b*c*$x$", "\x1b[31m\n", os.fsdecode(b"\xff")]
SHOWN = [*NAMES[:3], r"\x1b[31m\n", r"\xff"]
# The page allows no script, so another one holds it in a frame and measures it.
PROBE = """<iframe src="page.html" style="width: %dpx; height: 800px; border: 0"></iframe><pre></pre><script>
onload = () => { const page = frames[0].document; document.querySelector("pre").textContent = JSON.stringify({
  text: page.body.innerText, overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  images: [...page.images].map(image => image.naturalWidth),
  requests: frames[0].performance.getEntriesByType("resource").map(entry => entry.name) }) }
</script>"""


@pytest.fixture
def odd_names(tmp_path):
    paths = [tmp_path / name for name in NAMES]
    for path in paths:
        path.write_bytes(bytes(1000))
    # It reads so often that these files take longest.
    return record(tmp_path / "[blue]<b>run", READ_ALL, *paths * 100, calls=True)


def test_names_stay_text_in_the_terminal(stager, odd_names):
    output = stager("report", odd_names, env={"COLUMNS": 300}).stdout
    assert all(name in output for name in [*SHOWN, "[blue]<b>run"])
    assert "\x1b" not in output


@pytest.mark.parametrize("width", [1280, 360])
def test_a_browser_opens_the_page_with_no_network(stager, odd_names, tmp_path, width):
    need(shutil.which("chromium"), "chromium")
    stager("report", odd_names, "-o", tmp_path / "page.html")
    (tmp_path / "probe.html").write_text(PROBE % width)
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += ["--no-proxy-server", "--disable-background-networking", f"--user-data-dir={tmp_path / 'browser'}"]
    dom = run("chromium", *options, "--dump-dom", (tmp_path / "probe.html").as_uri()).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert all(name in seen["text"] for name in [*SHOWN, "[blue]<b>run"])
    assert seen["requests"] == [] and seen["overflow"] == 0
    (drawn_width,) = seen["images"]
    assert width / 2 < drawn_width <= width


def test_tensorboard_reads_the_events(stager, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    stager("report", folder("dataloader"), folder("pytorch"), "--tensorboard", tmp_path)
    shared, before = (EventAccumulator(str(path)).Reload() for path in (tmp_path, tmp_path / "before"))
    assert shared.Images("io_plots/read_sizes")[0].encoded_image_string.startswith(b"\x89PNG")
    rates = before.Scalars("io_bandwidth/read_MB_per_s")
    megabytes = sum(rate.value for rate in rates) * rates[1].step / 1e6
    assert megabytes == pytest.approx(before.Scalars("io_totals/bytes_read")[0].value / 1e6, rel=0.01)
    assert b"Many small files" in before.Tensors("io/findings/text_summary")[0].tensor_proto.string_val[0]


def test_names_stay_text_in_tensorboard(stager, odd_names, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugin_util import markdown_to_safe_html

    stager("report", odd_names, "--tensorboard", tmp_path / "events")
    events = EventAccumulator(str(tmp_path / "events")).Reload()
    table = events.Tensors("io/files_that_took_longest/text_summary")[0].tensor_proto.string_val[0]
    cells = list(map(html.unescape, re.findall("<td>([^<]*)</td>", markdown_to_safe_html(table))))
    assert all(f"{tmp_path}/{name}" in cells for name in SHOWN)


def test_the_page_never_replaces_a_log(stager, tmp_path):
    log = shutil.copy(next(folder("quirks").glob("*.darshan")), tmp_path / "a.darshan")
    content = log.read_bytes()
    result = stager("report", log, "-o", log, check=False)
    assert result.returncode == 2 and "is not a page" in result.stderr
    assert log.read_bytes() == content
    result = stager("report", log, "-o", tmp_path / "no" / "page.html", check=False)
    assert result.returncode == 1 and "page.html: cannot write the report" in result.stderr
