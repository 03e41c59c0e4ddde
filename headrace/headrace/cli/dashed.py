"""Lets an argument start with a dash, as real block ids and negative numbers do."""

from typing import Any

from typer.core import TyperCommand, TyperOption


class DashedArguments(TyperCommand):
    """A word with one dash is an argument, unless it is exactly one of the command's options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = [param for param in self.params if isinstance(param, TyperOption)]
        with_value = {name for option in known if not option.is_flag for name in option.opts}
        options: list[str] = []
        arguments: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                arguments += words
            elif word in with_value:
                if (value := next(words, None)) is None:
                    return super().parse_args(ctx, [word])  # reports the missing value
                options += (word, value)
            else:
                (options if word.startswith("--") else arguments).append(word)
        return super().parse_args(ctx, [*options, "--", *arguments])
