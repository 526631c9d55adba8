"""A page inside a notebook."""

from dataclasses import dataclass, field
from html import escape


@dataclass(frozen=True)
class Page:
    """Notebooks show this inline. Its frame keeps the page's styles apart from theirs, and runs no script."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:900px;border:0"></iframe>'
