import pytest

from stager.settings.config import load_config
from stager.util.errors import StagerError


@pytest.mark.parametrize(
    ("text", "cause"), [("enabled:\n", "line 1: enabled: write true or false"), ("scratch:\n\t- /a\n", "line 2.*tabs")]
)
def test_a_slip_is_named(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(StagerError, match=cause):
        load_config(str(tmp_path / "config"))
