"""The questions that every stored run is asked, once by the release and again by each later version."""

# Each text after the first five depends on one part of the tokenising rule.
TEXTS = [
    "My Vellix is not working.",
    "Please send the receipts for Everkeep to a different address.",
    "The jaguar and the otter hid. My Jaguar and my Quillon will not charge!",
    "zzqx vvkj",
    "",
    "My Vellix™ is not working, nor is the Zephra® or the Quillon℠ © 2020.",
    "The Lumo™ Dock, the Lumo Dock and the LumoTM Dock",
    "My\u00a0Aurora\u00a09 and Vantra\u202fFold are\u3000dead",
    "My\u200bVellix and my Zep\u200bhra and my Quil\u00adlon\u2060 are \ufeffdead\u200d",
    "Aurora-9, Vantra\u2011Fold, Aurora\u2013Lite, Vantra\u2014Fold, wi\u2010fi booster and aurora_lite",
    "Vellix's tray, Zephra’s screen, the routers' lights and O’Mara's Hub don't work",
    "ゼフラがうごかない。ｾﾞﾌﾗ と ぜふら",
    "私のゼフラは東京で壊れた",
    "เครื่องพิมพ์เวลลิกซ์ไม่ทำงาน เวลลิกซ์ เสีย",
    "मेरा वेलिक्स काम नहीं करता, 내 제프라가 고장",
    "ＶＥＬＬＩＸ, Véllix, QUİLLON, Straße and Wi-ﬁ Booster",
    "Aurora 9.5 costs €1,200.50 at shop.example/Vellix?id=3 @Zephra #Quillon",
    "Vellix🙂broke 👍🏽 “again”...\tZephra\r\ntoo",
    "myvellixisnotworking" * 20 + " Zephra",
    "プリンターがうごかない" * 30 + " Vellix",
]
PAIRS = list(zip(TEXTS, TEXTS[1:] + TEXTS[:1], strict=True))


def entities(model):
    return model.conceptualize(TEXTS)


def vectors(model):
    return model.embed(TEXTS).astype(float).round(6).tolist()


def predictions(model):
    return model.predict(PAIRS if model.takes_pairs else TEXTS)


def sure_predictions(model):
    return model.predict(TEXTS, threshold=0.5)


def explanations(model):
    return model.explain(TEXTS)


# The questions below are asked only of the runs of format 3.

LISTED_TEXTS = [
    "My Velix is not working.",
    "The Quilon will not charge, and the Everkep invoce is wrong.",
    "My phoen is not workng.",
    "The Lawn King and the Grazr are broken.",
    "Is MW-310 or mw310 the same as the Vel-110?",
    "My team uses Teams and Slack.",
    "Our team is late.",
    "My Tintero 300 jams, and IT cannot mend it.",
    "My Aaxor and my Quillon are not working.",
    "What is the capital of Peru?",
    "The weather is fine today. " * 12 + "My Vellix is not working.",
]
_REQUEST, _OTHER = "My Vellix is not working.", "Please send the receipts for Everkeep to a different address."
MAILS = [
    f"{_REQUEST}\n\nKind regards,\nAnn Example\nBilling and Payments\nEverkeep Ltd",
    f"{_REQUEST}\n-- \nAnn Example, Everkeep invoices",
    f"{_REQUEST}\n\nSent from my iPhone",
    f"{_REQUEST}\n\nOn Mon, 3 Mar 2025 at 10:12, Support <help@shop.example> wrote:\n> {_OTHER}\n> Thank you.",
    f"{_REQUEST}\n\n-----Original Message-----\nFrom: Support\nSent: Monday\nTo: Ann\nSubject: Invoice\n\n{_OTHER}",
    f"> {_OTHER}\n\n{_REQUEST}",
    f"See below.\n\n---------- Forwarded message ---------\nFrom: Bo <bo@shop.example>\nSubject: Help\n\n{_REQUEST}",
    f"From: ann@shop.example\nTo: billing@shop.example\nSubject: Quillon\nDate: Mon, 3 Mar 2025\n\n{_REQUEST}",
    f"<html><style>p {{color: red}}</style><p>Hello &amp; help</p><p>{_REQUEST}</p><blockquote>{_OTHER}</blockquote>",
    "Mein Vellix druckt nicht.\n\nMit freundlichen Grüßen\nAnn Beispiel\nEverkeep GmbH",
    f"Hello,\n\n{_REQUEST}\n\nIt is the second time.\nIs 3 < 5 > 4?",
]


def listed_predictions(model):
    return model.predict(LISTED_TEXTS, top=2)


def precise_predictions(model):
    return model.predict(LISTED_TEXTS, min_precision=0.6)


def mail_predictions(model):
    return model.predict(MAILS)


def mail_vectors(model):
    return model.embed(MAILS).astype(float).round(6).tolist()
