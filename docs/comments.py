"""Shows the comment at the end of a field's line as its docstring in the API reference."""

import griffe


class TrailingComments(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: object) -> None:
        if not attr.docstring and not attr.labels & {"property"} and (comment := attr.source.partition("  # ")[2]):
            attr.docstring = griffe.Docstring(comment[0].upper() + comment[1:] + ".", parent=attr)
