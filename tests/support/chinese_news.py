"""Minimal synthetic files in the THUCNews, Toutiao and Sogou formats."""

from tests.support.input_files import write_file


def format_sogou_record(title="标题", content="正文", url="http://sports.sohu.com/a?b=1&c=2"):
    return (
        f"<doc>\n<url>{url}</url>\n<docno>d1</docno>\n<contenttitle>{title}</contenttitle>\n"
        f"<content>{content}</content>\n</doc>\n"
    )


THUCNEWS_CLASSES = "体育\nfinance\n"
FILE_CONTENTS = {
    "thucnews": "主队\t加时获胜\t0\n股市收高 3\t1\n",
    "toutiao": (
        "71_!_103_!_news_sports_!_主队\t获胜_!_足球,联赛\n71_!_114_!_stock_!_股市收高_!_\n"
    ),
    "sogou": (
        format_sogou_record(content="甲 & 乙 <3\ue40c𠮷\ue5e5<b>")
        + format_sogou_record(title="", content="")
        + format_sogou_record(title="")
        + format_sogou_record(content="")
    ),
}
EXPECTED_LABELED_TEXTS = {
    "thucnews": [("主队\t加时获胜", "体育"), ("股市收高 3", "finance")],
    "toutiao": [("主队\t获胜", "news_sports"), ("股市收高", "stock")],
    "sogou": [(text, "sports") for text in ("标题\n甲 & 乙 <3\n𠮷 <b>", "", "正文", "标题")],
}


def write_news_file(path, format_name, content=None):
    """Write `content` in the format's native encoding, and `class.txt` for THUCNews."""
    if format_name == "thucnews":
        write_file(path.parent / "class.txt", THUCNEWS_CLASSES)
    content = FILE_CONTENTS[format_name] if content is None else content
    return write_file(path, content.encode("gb18030" if format_name == "sogou" else "utf-8"))
