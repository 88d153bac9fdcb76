"""The stage that turns a formula and a data frame into the columns of a model.

`build.build` is the entry point. It makes a `Design`, which holds the training rows as numbers, and
a `Spec`, which holds no rows and can code new rows in the same way. Both share a `Layout`, which
says what each coefficient stands for.
"""
