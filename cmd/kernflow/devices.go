package main

import (
	"context"
	"errors"
)

func init() {
	register("devices", "List the devices, and say why any back end is missing.", &devicesCmd{})
}

type devicesCmd struct{ reportFlags }

func (c *devicesCmd) Run(context.Context, *console) error { return errors.ErrUnsupported }
