"""Make up the pages, their words and their links."""

import random
from pathlib import Path

WORDS = {
    "birds": ["wing", "nest", "song", "beak", "egg", "flock"],
    "boats": ["sail", "keel", "oar", "mast", "tide", "dock"],
    "bread": ["flour", "yeast", "crust", "oven", "loaf", "rye"],
}

chance = random.Random(1)
topics = {f"p{number}": chance.choice(list(WORDS)) for number in range(120)}
everything = [word for words in WORDS.values() for word in words]
items, words, links = ["id,label,test"], ["id,word"], ["source,target"]
for number, (page, topic) in enumerate(topics.items()):
    items.append(f"{page},{topic},{'true' if number % 3 == 0 else 'false'}")
    drawn = {chance.choice(WORDS[topic] if chance.random() < 0.4 else everything) for _ in range(3)}
    words += [f"{page},{word}" for word in sorted(drawn)]
    others = [other for other in topics if other != page]
    alike = [other for other in others if topics[other] == topic]
    targets = {chance.choice(alike if chance.random() < 0.8 else others) for _ in range(2)}
    links += [f"{page},{target}" for target in sorted(targets)]
for name, lines in {"items": items, "words": words, "links": links}.items():
    Path(__file__).with_name(f"{name}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
