"""Type variables shared by the task interfaces."""

from typing import TypeVar

Item = TypeVar("Item")

Result = TypeVar("Result")
