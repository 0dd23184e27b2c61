package opencl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// followLineMarks gives a log the user's files and lines. NVIDIA's compiler passes
// over #line, and calls the whole source <kernel>.
func followLineMarks(log, source string) string {
	const whole = "<kernel>"
	if !strings.Contains(log, whole) {
		return log
	}
	mark := regexp.MustCompile(`^#line (\d+) "(.*)"`)
	unquote := strings.NewReplacer(`\\`, `\`, `\"`, `"`)
	var places []string
	file, number := whole, 1
	for line := range strings.Lines(source) {
		places = append(places, fmt.Sprintf("%s:%d", file, number))
		number++
		if m := mark.FindStringSubmatch(line); m != nil {
			number, _ = strconv.Atoi(m[1])
			file = unquote.Replace(m[2])
		}
	}
	return regexp.MustCompile(whole+`:\d+`).ReplaceAllStringFunc(log, func(place string) string {
		if n, _ := strconv.Atoi(place[len(whole)+1:]); n >= 1 && n <= len(places) {
			return places[n-1]
		}
		return place
	})
}
