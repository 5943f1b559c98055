"""Reading files within their limits, and protecting inputs from being overwritten."""

import gzip
import json

import pytest

import hepfit
from hepfit.files import read_bytes, require_distinct_outputs, require_new_path
from tests.support.patchsets import build_base_workspace


@pytest.mark.parametrize(
    ("name", "encode_text"),
    [
        ("plain.json", str.encode),
        ("packed.json.GZ", lambda text: gzip.compress(text.encode())),
        ("windows.json", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell.json", lambda text: text.encode("utf-16")),
    ],
)
def test_load_gives_same_result_for_any_encoding(name, encode_text, tmp_path):
    workspace = build_base_workspace()
    path = tmp_path / name
    path.write_bytes(encode_text(json.dumps(workspace, indent=1)))
    expected = hepfit.fit(hepfit.load(workspace)).to_dict()
    assert hepfit.fit(hepfit.load(path)).to_dict() == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        pytest.param("a.json", b"", "is empty", id="empty"),
        pytest.param("a.json", b'{"channels": [', "not valid JSON: .* line 1", id="truncated"),
        pytest.param("a.json", b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a.json", gzip.compress(b"{}"), "needs the suffix .gz", id="compressed"),
        pytest.param("a.json.gz", gzip.compress(b"{}")[:-6], "cannot read", id="truncated-gzip"),
        pytest.param("a.json", b"[]", "looks like a patch", id="patch"),
        pytest.param("a.json", b'{"patches": []}', "looks like a patchset", id="patchset"),
    ],
)
def test_load_rejects_invalid_file(name, content, message, tmp_path):
    path = tmp_path / name
    path.write_bytes(content)
    with pytest.raises(hepfit.InputError, match=message):
        hepfit.load(path)


def test_read_bytes_limits_decompressed_size(tmp_path):
    path = tmp_path / "big.gz"
    path.write_bytes(gzip.compress(bytes(2**21)))
    with pytest.raises(hepfit.InputError, match="over the limit of 1 MiB"):
        read_bytes(path, max_bytes=2**20)


def test_require_distinct_outputs_rejects_link_to_input(tmp_path):
    input_path = tmp_path / "input.json"
    input_path.touch()
    link = tmp_path / "link.json"
    link.symlink_to(input_path)
    with pytest.raises(hepfit.InputError, match=r"link\.json is also an input"):
        require_distinct_outputs([None, link], ["-", input_path])


def test_require_distinct_outputs_rejects_repeated_output(tmp_path):
    with pytest.raises(hepfit.InputError, match="is also another output"):
        require_distinct_outputs([tmp_path / "a", tmp_path / "b" / ".." / "a"], [])


def test_require_new_path_rejects_broken_link(tmp_path):
    link = tmp_path / "link"
    link.symlink_to(tmp_path / "missing")
    with pytest.raises(hepfit.InputError, match="already exists"):
        require_new_path(link)
