"""The arguments of the file tools."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from shellquay import Arguments

MAX_PATH_CHARS = 4096


def _check_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("it can't contain a NUL character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("it is not valid Unicode text") from None
    return text


def _check_path(path: str) -> str:
    if not 0 < len(path) <= MAX_PATH_CHARS:
        raise ValueError(f"it must have 1 to {MAX_PATH_CHARS} characters")
    if path.endswith("/") or path == "~":
        raise ValueError("it names a folder, not a file")
    if path.startswith("~") and "/" in path and not path.startswith("~/"):
        raise ValueError("~USER is not expanded. Give the absolute path")
    return path


_Text = Annotated[str, AfterValidator(_check_text)]


class FileArguments(Arguments):
    path: Annotated[_Text, AfterValidator(_check_path)]
    host: str | None = None
    session_id: str | None = Field(default=None, description="Use its host and folder")
    sudo: bool = False


class ReadArguments(FileArguments):
    offset: int = Field(default=1, ge=0, description="First line, from 1")
    limit: int | None = Field(default=None, ge=1, description="Lines")


class EditArguments(FileArguments):
    old: _Text
    new: _Text
    replace_all: bool = False

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.old:
            raise ValueError("old is empty. Give the text to replace, or use write_file")
        if self.old == self.new:
            raise ValueError("old and new are the same")
        return self


class WriteArguments(FileArguments):
    content: _Text
    overwrite: bool = False
