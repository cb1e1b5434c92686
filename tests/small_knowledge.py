"""Small knowledge bases for tests."""

import polars as pl

from tcv_keras.knowledge import compiler, naming

# An invented database in WordNet's format.
WORDNET = {
    "data.noun": """  1 A licence line.
00000001 03 n 01 thing 0 000 | the top
00000002 05 n 01 animal 0 001 @ 00000001 n 0000 | a creature
00000003 05 n 01 bird 0 001 @ 00000002 n 0000 | it flies
00000004 05 n 02 goose 0 Grey_Lag 0 001 @ 00000003 n 0000 | it honks
00000005 18 n 01 fool 0 000 | a silly person
00000006 18 n 01 goose 1 001 @ 00000005 n 0000 | a fool
00000007 18 n 01 Simon 0 001 @i 00000006 n 0000 | one such
""",
    "index.noun": """thing n 1 0 1 0 00000001
animal n 1 1 @ 1 0 00000002
bird n 1 1 @ 1 0 00000003
goose n 2 1 @ 2 1 00000004 00000006
grey_lag n 1 1 @ 1 0 00000004
fool n 1 0 1 0 00000005
simon n 1 1 @ 1 0 00000007
""",
    "data.verb": """00000001 38 v 01 move 0 000 01 + 02 00 | go
00000002 38 v 01 waddle 0 001 @ 00000001 v 0000 01 + 02 00 | walk like a goose
""",
    "index.verb": "move v 1 0 1 0 00000001\nwaddle v 1 1 @ 1 0 00000002\n",
    "data.adj": """00000001 00 a 01 good 0 001 & 00000002 s 0000 | fine
00000002 00 s 01 superb(a) 0 001 & 00000001 a 0000 | very fine
""",
    "index.adj": "good a 1 1 & 1 0 00000001\nsuperb a 1 1 & 1 0 00000002\n",
    "data.adv": "00000001 02 r 01 superbly 0 001 \\ 00000002 a 0101 | very well\n",
    "index.adv": "superbly r 1 1 \\ 1 0 00000001\n",
    "cntlist.rev": "goose%1:05:00:: 1 7\n",
    "noun.exc": "geese goose\n",
    "verb.exc": "",
    "adj.exc": "better good\n",
    "adv.exc": "",
}


def compile_rows(rows, **options):
    table = pl.DataFrame(rows, {"instance": pl.String, "concept": pl.String, "count": pl.Float64}, orient="row")
    return compiler.compile_relations([naming.sift(table)[0]], **options)
