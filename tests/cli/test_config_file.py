import gangpack
import pytest
from gangpack.adapters.config_file import read_config


@pytest.mark.parametrize(
    "data",
    [
        b"levels: [block, rack]\nfair_sharing: true\nrepair_timeout: null\n",
        b"---\r\n# comment\r\nlevels:\r\n- block\r\n- rack\r\nfair_sharing: true\r\nrepair_timeout:\r\n",
        b'{"levels": ["block", "rack"], "fair_sharing": true, "repair_timeout": null}',
        "levels: [block, rack]\nfair_sharing: true\nrepair_timeout: ~\n".encode("utf-16"),
        '{"levels": ["block", "rack"], "fair_sharing": true, "repair_timeout": null}'.encode("utf-8-sig"),
    ],
)
def test_forms_of_one_config(tmp_path, data):
    (tmp_path / "config").write_bytes(data)
    expected = gangpack.Config(levels=("block", "rack"), fair_sharing=True, repair_timeout=None)
    assert read_config(tmp_path / "config") == expected


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "{}"])
def test_empty_file_gives_the_defaults(tmp_path, text):
    (tmp_path / "config").write_text(text)
    assert read_config(tmp_path / "config") == gangpack.Config()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fair_shareing: true", ["fair_shareing", "fair_sharing"]),
        ("search_limit: many", ["search_limit"]),
        ("search_limit: -1", ["search_limit"]),
        ("levels: rack", ["levels"]),
        ("levels: [rack, rack]", ["levels", "twice"]),
        ("reserve_after: {research: 5}", ["reserve_after", "research"]),
        ("kubernetes_version: 1.40", ["kubernetes_version", "quote"]),
        ("version: 2", ["version"]),
        ("- levels", ["mapping"]),
        ("cache: true\n---\ncache: false", ["one document"]),
        ("levels: [rack", []),
    ],
)
def test_errors_name_the_file_and_key(cli, demo, tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(text)
    result = cli("schedule", demo, "--config", tmp_path / "mine.yaml")
    assert (result.status, result.out) == (2, "")
    assert all(word in result.err for word in ["mine.yaml", *words]), result.err


def test_missing_file(cli, demo):
    result = cli("schedule", demo, "--config", "absent.yaml")
    assert result.status == 2
    assert "absent.yaml" in result.err
