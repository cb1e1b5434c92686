"""From Python strings to answers, with a run or with a TFLite file."""
