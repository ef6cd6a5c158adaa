"""What the manual names exists, and what exists is in the manual."""

import dataclasses
import json
import re

import pytest

from stager.job.summary import Summary
from stager.settings.config import Config, Tier
from tests.manual.pages import PAGES, anchors, blocks, code_spans, links
from tests.support import CHECKOUT
from tests.support.interface import commands, flags, plugin_options
from tests.support.names import is_test

EXAMPLES = {
    **dict.fromkeys(
        ("image_folder.py", "import_torch.py", "shuffled_loader.py", "token_shards.py"),
        "client/examples::an_unchanged_program_prints_the_same_under_stager",
    ),
    "profile_steps.py": "history/regions::the_example_profiles_its_steps",
    "resolver_dataset.py": "client/resolver::the_example_gets_hits_with_no_preload_library",
    "train_images.py": "client/training::losses_are_the_same_to_the_bit",
}


def flags_in(texts):
    return {flag for text in texts for flag in re.findall(r"(?<![\w-])--?\w[\w-]*", text)}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in links(page):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = (CHECKOUT / page).parent / name if name else CHECKOUT / page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_text_exist(page):
    known = commands()
    for span in code_spans(page):
        assert set(re.findall(r"--stage-\w+", span)) <= set(plugin_options()), span
        if match := re.search(r"(?:^|[ /])(stager (?:slurm )?[a-z]+)(.*?)(?: -- |$)", span):
            assert match[1] in known and flags_in([match[2]]) <= flags(known[match[1]]), span


def test_every_flag_is_in_the_manual():
    shown = flags_in(text for page in PAGES for text in [*code_spans(page), *(block.text for block in blocks(page))])
    for command, actions in commands().items():
        assert [action.option_strings for action in actions if flags([action]) and not flags([action]) & shown] == [], (
            command
        )


def test_reference_pages_are_complete():
    def words(page):
        return set(code_spans(page)) | flags_in(code_spans(page))

    for command in ("run", "stage", "clean", "doctor"):
        assert flags(commands()[f"stager {command}"]) - words("docs/staging.md") == set()
    assert set(plugin_options()) - words("docs/staging.md") == set()
    assert set(json.loads(Summary().as_json())) - words("docs/formats.md") == set()
    keys = {field.name for kind in (Config, Tier) for field in dataclasses.fields(kind)}
    assert keys - words("docs/staging.md") == set()
    assert keys - set(re.findall(r"(\w+):\s", (CHECKOUT / "configs/site.yaml").read_text())) == set()


def test_pages_named_in_the_source_exist():
    files = [CHECKOUT / "CHANGELOG.md", CHECKOUT / "pyproject.toml"]
    files += [
        path
        for pattern in ("stager/**/*.py", "native/**/*.[ch]", "plugins/**/*.[ch]")
        for path in CHECKOUT.glob(pattern)
    ]
    for file in files:
        for page, anchor in re.findall(r"(docs/[\w/-]+\.md)(?:#([\w-]+))?", file.read_text()):
            assert page in PAGES and (not anchor or anchor in anchors(page)), f"{file}: {page}"


def test_every_example_is_run():
    """tests/slurm/test_examples.py sees to the batch scripts."""
    scripts = {path.name for path in (CHECKOUT / "examples").iterdir() if path.is_file() and path.suffix != ".sbatch"}
    assert scripts == set(EXAMPLES)
    assert [name for name in EXAMPLES.values() if not is_test(name)] == []
