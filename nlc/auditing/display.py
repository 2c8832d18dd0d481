"""An audit as a notebook shows it."""

import base64
from itertools import islice

import jinja2
from PIL import Image

from nlc.data import NoisyData
from nlc.outputs import Result
from nlc.outputs.labels import label_rows
from nlc.reviewing.exhibits import jpeg

SHOWN = 12
SIDE = 128
LETTERS = 200
COUNTED = {
    "test_labels": "wrong test labels",
    "duplicates": "pairs of duplicates",
    "groups": "groups of copies",
    "strays": "samples that fit no class",
    "merges": "classes to merge",
    "faults": "faulty images",
}
# The class keeps Jupyter from reading a text between dollar signs as a formula.
TEMPLATE = """<div class="tex2jax_ignore mathjax_ignore">
<p><b>{{ flagged }} of {{ count }} labels look wrong.</b>
{% for name, title, number in counts %}<br>{{ title | capitalize }}: {{ number }} (<code>.{{ name }}</code>){% endfor %}
</p>
<div style="display:flex;flex-wrap:wrap;gap:12px">
{% for picture, text, id, given, suggested, p_wrong in cards %}
<div style="width:{{ side if picture else 2 * side }}px;font-size:12px;overflow-wrap:anywhere">
{% if picture %}<img src="data:image/jpeg;base64,{{ picture }}" alt="" width="{{ side }}" height="{{ side }}"
style="height:{{ side }}px;object-fit:contain"><br>{% elif text %}{{ text | truncate(letters) }}<br>{% endif %}
<b>{{ given }} → {{ suggested or "drop" }}</b> ({{ "%.0f" % (100 * p_wrong) }}%)<br>{{ id }}</div>
{% endfor %}
</div></div>"""


def html(result: Result, data: NoisyData) -> str:
    """The counts, and the most suspect samples."""
    flagged, cards = int(result.verdict.flagged.sum()), []
    rows = (row for row in label_rows(result.verdict, data.classes, int) if row[1] != row[2])
    for row, given, suggested, p_wrong, *_ in islice(rows, SHOWN):
        assert isinstance(row, int)
        shown = data.train.x.show(row, SIDE)
        picture = base64.b64encode(jpeg(shown, 90)).decode() if isinstance(shown, Image.Image) else ""
        text = ", ".join(f"{head}: {cell}" for head, cell in shown.items()) if isinstance(shown, dict) else shown
        cards.append((picture, text, data.train.name(row), given, suggested, p_wrong))
    counts = [
        (each.name, COUNTED.get(each.name, each.name), f"{each.count:,}") for each in result.findings if each.count
    ]
    page = jinja2.Template(TEMPLATE, autoescape=True).render(
        flagged=f"{flagged:,}", count=f"{len(data.given):,}", counts=counts, cards=cards, side=SIDE, letters=LETTERS
    )
    return page.encode(errors="backslashreplace").decode()
