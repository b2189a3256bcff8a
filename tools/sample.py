"""Write a small synthetic corpus of support tickets as CSV: python tools/sample.py FILE

The tickets are sampled from the word lists below, and contain no real text.
"""

import csv
import random
import sys
from pathlib import Path

TOPICS = {
    "billing": "invoice refund charge receipt payment card price overdue discount tax",
    "delivery": "parcel courier tracking shipped address warehouse late doorstep customs box",
    "login": "password locked reset username code email verify session expired profile",
    "hardware": "battery screen cable cracked overheating button charger speaker fan warranty",
}
FILLER_WORDS = (
    "please help today again urgent thanks order problem still week yesterday the my is not"
)


def generate_tickets(count: int, seed: int = 0) -> list[dict[str, str]]:
    """Sample each ticket from its topic, all topics and filler words. A fifth are unlabeled."""
    rng = random.Random(seed)
    all_topic_words = " ".join(TOPICS.values()).split()
    rows = []
    for index in range(count):
        topic = rng.choice(list(TOPICS))
        sources = [TOPICS[topic].split(), all_topic_words, FILLER_WORDS.split()]
        word_lists = rng.choices(sources, weights=[3, 2, 5], k=30)
        text = " ".join(map(rng.choice, word_lists[: rng.randint(8, 30)]))
        rows.append({"id": f"{index:04}", "text": text, "label": topic if index % 5 else ""})
    return rows


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["id", "text", "label"])
        writer.writeheader()
        writer.writerows(generate_tickets(3000))
    print(f"Wrote 3,000 synthetic support tickets to {path}")
