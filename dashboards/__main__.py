from pathlib import Path

from dashboards.boards import rendered

for name, text in rendered().items():
    Path(__file__).with_name(name).write_text(text)
    print(f"wrote dashboards/{name}")
