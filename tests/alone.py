"""Checks `qfl.py` with no other file of the project importable. CI pipes it to each Python."""

import qfl


class TwoStepModel:
    """Two steps to gain two yards. Only play 1 gains one."""

    def initial_position(self):
        return 2, 4, 2, 2

    def offensive_playbook_size(self):
        return 2

    def result(self, position, play):
        yards, downs, distance, ticks = position
        return (yards - play, downs - 1, distance - play, ticks - 1), (play, 1, False)

    def game_over(self, position):
        return position[3] == 0

    def win(self, position):
        return position[0] == 0


policy = qfl.q_learn(TwoStepModel(), 0.5)
assert [policy((2, 4, 2, 2)), policy((1, 3, 1, 1))] == [1, 1]
print("qfl.py works alone")
