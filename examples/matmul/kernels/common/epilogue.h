// Shared by both languages.
#pragma once

// The product's columns take their gains from a table, in turn.
#define GAIN(table, column) ((table)[(column) % GAINS])
