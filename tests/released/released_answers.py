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
