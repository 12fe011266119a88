"""What the fit decides by itself.

A model gives each smooth an axis, a resolution and a penalty, and gives the noise a form. Its score
is its log evidence, under its own likelihood, plus stated prior log odds. From the formula as
written, the search takes the most promising move that raises the score, until none does. It does so
with independent errors and, where the rows form series, with ar(), and keeps the better result.
"""
