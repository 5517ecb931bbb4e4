package discovery

import (
	"strings"

	"accelgate/devices"
	"accelgate/internal/text/printable"
)

const maxText = 1000

// makePlain keeps what a tool printed from driving the terminal that shows it.
func makePlain(device *devices.Device) {
	for _, text := range []*string{&device.Vendor, &device.Model, &device.ID, &device.Name, &device.Parent, &device.Problem} {
		*text = plainText(*text)
	}
}

func plainText(text string) string {
	letters := []rune(strings.Join(strings.Fields(text), " "))
	if len(letters) > maxText {
		letters = append(letters[:maxText], '…')
	}
	return printable.Line(string(letters))
}
