"""Reading conversations from files of any size.

`sources` finds the files, `values` and `tables` parse them, `scratch` gathers loose messages into conversations, and
`records` makes submissions of those, under the ids of `identities`. What a message or a conversation looks like is
left to `afterword.formats`.
"""
