"""The particles that Korean joins to a noun."""

import unicodedata

# A noun takes the first list if it ends in a consonant, the second if in a vowel, and the third in either case.
_AFTER_CONSONANT = "은 이 을 과 과는 과의 으로 으로는 으로도 으로부터 이나 이랑 이라는 이에요 이다 이고 이야"
_AFTER_VOWEL = "는 가 를 와 와는 와의 나 랑 라는 예요 다 고 야"
_AFTER_ANY = (
    "의 에 에는 에도 에서 에서는 에서도 에게 한테 도 만 로 로는 로도 로부터 부터 까지 "
    "보다 처럼 마다 밖에 하고 입니다 인데 인가요 들 들은 들이 들을"
)
_VOWELS, _FINAL_CONSONANTS = range(0x1161, 0x1176), range(0x11A8, 0x11C3)


def with_particles(word: str) -> list[str]:
    """The forms of a folded word, in which syllables are spelt as letters. A word in another script has none."""
    last = ord(word[-1]) if word else 0
    if last not in _VOWELS and last not in _FINAL_CONSONANTS:
        return []
    particles = f"{_AFTER_VOWEL if last in _VOWELS else _AFTER_CONSONANT} {_AFTER_ANY}"
    return [word + particle for particle in unicodedata.normalize("NFD", particles).split()]
