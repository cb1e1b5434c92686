"""Text Concept Vector, with its classifier and its relatedness of pairs."""
