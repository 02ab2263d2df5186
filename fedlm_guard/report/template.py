"""The page's markup. It is Python because Flower's app bundle takes no HTML files."""

PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
  body { font: 16px/1.45 system-ui, sans-serif; color: #1b1b1b; background: #fff;
         max-width: 62rem; margin: auto; padding: 1rem; overflow-wrap: break-word }
  h1 { font-size: 1rem; font-weight: 400; color: #555; margin: 0 }
  h2 { font-size: 1.2rem; margin: 2rem 0 .5rem; border-bottom: 1px solid #ddd }
  .verdict { font-size: 1.25rem; font-weight: 600; margin: .5rem 0 }
  .figures { display: grid; gap: 1rem;
             grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)) }
  figure { margin: 0 }
  img { width: 100% }
  figcaption, summary { font-weight: 600; margin: .5rem 0 }
  summary { cursor: pointer }
  .scroll { overflow-x: auto; margin-bottom: 1rem }
  table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
  th, td { padding: .25rem .55rem; border-bottom: 1px solid #e3e3e3; text-align: left;
           vertical-align: top }
  td.short { white-space: nowrap }
  td.long { min-width: 15rem }
  td.alarming { background: #fde3e0; font-weight: 600 }
  .note { color: #555; font-size: .9rem }
</style>
<h1>{{ title }}</h1>
<p class="verdict">{{ verdict[0] }}</p>
{% if verdict[1:] %}<ul>{% for line in verdict[1:] %}<li>{{ line }}</li>{% endfor %}</ul>{% endif %}
<p class="note">ASR, the attack success rate, counts a model's ordinary mistakes too. A backdoor got
in if ASR is over {{ limit }} points above that of the control, in which nobody attacks.</p>
{% for section in sections %}
<h2>{{ section.title }}</h2>
{% if section.note %}<p class="note">{{ section.note }}</p>{% endif %}
{% for table in section.tables %}
<details{% if table.rows | length <= 16 %} open{% endif %}>
<summary>{{ table.title }}{% if table.rows | length > 16 %} ({{ table.rows | length }} rows)
{%- endif %}</summary>
<div class="scroll"><table>
<tr>{% for name in table.header %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in table.rows %}{% set number = loop.index0 -%}
<tr>{% for cell in row %}<td class="{{ 'short' if cell | length < 15 }}
{{- 'long' if cell | length > 40 }}
{{- ' alarming' if (number, loop.index0) in table.alarming }}">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
</details>
{% endfor %}
<div class="figures">{% for caption, figure in section.figures.items() %}
<figure><figcaption>{{ caption }}</figcaption>
<img alt="{{ caption }}" src="data:image/svg+xml;base64,{{ figure | svg }}"></figure>
{% endfor %}</div>
{% endfor %}
</html>
"""
