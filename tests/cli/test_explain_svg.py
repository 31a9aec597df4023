import errno
import os
from pathlib import Path

import pytest

import convref

LAYER = ("explain", "1,1,5", "1,1,3", "--svg")
EARLIER = convref.draw((4,), (2,))


@pytest.mark.parametrize("view", ["forward", "input_gradient", "transposed"])
def test_it_writes_the_librarys_picture(run, view):
    layer = ("explain", "1,1,5,5", "1,1,3,3", "--stride", "2")
    result = run(*layer, "--svg", "layer.svg", "--view", view, "--animate")
    picture = convref.draw((5, 5), (3, 3), stride=2, view=view, animate=True)
    assert result.exit_code == 0
    assert Path("layer.svg").read_text(encoding="utf-8") == picture
    assert result.stdout == ("" if view == "transposed" else run(*layer).stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("1,1,5 1,1,3 --animate", "need --svg"),
        ("1,1,5 1,1,3 --svg layer.svg --view sideways", "not one of"),
        ("1,1,5 1,1,3 --svg layer.svg --view transposed --json", "no --json"),
        ("1,1,5 1,1,3 --svg absent/layer.svg", "No such file"),
        ("8,3,224,224 64,3,7,7 --svg layer.svg", "the limits are"),
    ],
)
def test_a_refusal_leaves_the_file_alone(run, arguments, message):
    Path("layer.svg").write_text(EARLIER, encoding="utf-8")
    result = run("explain", *arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert Path("layer.svg").read_text(encoding="utf-8") == EARLIER


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", "my notes"),
        ("logo.svg", '<svg xmlns="http://www.w3.org/2000/svg"></svg>'),
        ("page.html", f"{EARLIER}<p>my notes</p>{EARLIER}"),
    ],
    ids=["notes", "logo", "page"],
)
def test_another_file_is_never_replaced(run, name, text, link):
    Path(name).write_text(text, encoding="utf-8")
    if link:
        link(name, "layer.svg")
    result = run(*LAYER, "layer.svg" if link else name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "not a writable picture that convref drew" in result.stderr
    assert Path(name).read_text(encoding="utf-8") == text


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda name: Path(name).symlink_to(name)])
def test_only_a_regular_file_is_opened(run, make):
    make("layer.svg")
    assert "it exists" in run(*LAYER, "layer.svg").stderr


@pytest.mark.parametrize("text", [EARLIER, ""], ids=["picture", "empty"])
def test_an_earlier_picture_is_replaced_behind_its_link_and_keeps_its_mode(run, text):
    target = Path("target.svg")
    target.write_text(text, encoding="utf-8")
    target.chmod(0o640)
    Path("layer.svg").symlink_to(target)
    assert run(*LAYER, "layer.svg").exit_code == 0
    assert target.read_text(encoding="utf-8") == convref.draw((5,), (3,))
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_read_only_picture_is_kept(run, monkeypatch):
    Path("layer.svg").write_text(EARLIER, encoding="utf-8")
    # A mode alone would not stop root.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert run(*LAYER, "layer.svg").exit_code == 2
    assert Path("layer.svg").read_text(encoding="utf-8") == EARLIER


def test_a_full_disk_leaves_the_earlier_picture(run, monkeypatch):
    def fill(path, *arguments, **keywords):
        path.write_bytes(b"<sv")
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("layer.svg").write_text(EARLIER, encoding="utf-8")
    monkeypatch.setattr(Path, "write_text", fill)
    assert "No space left" in run(*LAYER, "layer.svg").stderr
    assert Path("layer.svg").read_text(encoding="utf-8") == EARLIER
    assert {path.name for path in Path().iterdir()} == {"layer.svg", "photo.png"}
