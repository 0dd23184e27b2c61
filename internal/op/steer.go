package op

// ConditionBytes is the size of the int32 that steers a loop or a branch.
const ConditionBytes = 4

// Steer runs a loop or a branch from the host: body up to rounds times, which for a
// branch is once. Before each round it fetches the condition with read, unless that is
// nil. If the condition is 0 it runs otherwise, and ends.
func Steer(rounds int64, read func(condition []byte) error, body, otherwise func() error) error {
	var condition [ConditionBytes]byte
	for range rounds {
		if read != nil {
			if err := read(condition[:]); err != nil {
				return err
			}
			if condition == [ConditionBytes]byte{} {
				return otherwise()
			}
		}
		if err := body(); err != nil {
			return err
		}
	}
	return nil
}
