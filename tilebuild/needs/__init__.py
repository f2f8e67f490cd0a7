"""What a call needs of a variant. Recording, planning, advice and miss files all ask here.

`need` decides it from the front end's answer for the call. `ways` remembers those answers, so that
one serves many calls. `asking` gets them from the front end of the same process.
"""
