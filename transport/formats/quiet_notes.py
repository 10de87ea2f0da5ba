"""Notes for a read whose rows do not go to the user."""

from transport.contract import Notes


class QuietNotes(Notes):
    def warn(self, note: str) -> None:
        self.add(note)
