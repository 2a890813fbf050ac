package tail

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file recognises the names that rotators and editors give to files. A name here never includes a folder.

var (
	// serial matches what a rotator adds to a name: a number, a date or a time.
	serial = regexp.MustCompile(`^[._-](\d[\d._:T-]*Z?|old)$`)
	// backupSuffix matches what editors and people add to the name of a copy.
	backupSuffix = regexp.MustCompile(`(?i)(~|[._-](bak|backup|orig|save|copy)[\d._-]*)$`)
	// archiveFolder matches the names of folders that rotated files are moved to.
	archiveFolder = regexp.MustCompile(`(?i)^\d[\d._-]*$|^old|[._-]old$|archiv|backup|^bak$|rotate|history`)
	// temporary matches the names under which rsync and sed -i write a file that is to replace another.
	temporary = regexp.MustCompile(`^(\.[^.]+\..+\.|sed)[A-Za-z0-9]{6}$`)
	digits    = regexp.MustCompile(`\d+`)
)

// originals returns the names of which name may be a rotated form or a copy: app.log for app.log.1, app.log.2.gz,
// app.log-20260314, app.log.old, app.log~, app.1.log and app-2026-03-14.log, but not for app-error.log.
func originals(name string) (names []string) {
	if plain := strings.TrimSuffix(plainName(name), "~"); plain != name {
		names, name = append(names, plain), plain
	}
	extension := filepath.Ext(name)
	for i := 1; i < len(name)-1; i++ {
		if !strings.ContainsRune(".-_", rune(name[i])) {
			continue
		}
		names = append(names, name[:i])
		if next := name[i+1]; i < len(name)-len(extension) && '0' <= next && next <= '9' && extension != "" {
			names = append(names, name[:i]+extension)
		}
	}
	return names
}

// hasSerialAfter reports whether name is the whole of original with a serial after it, as app.log.1 is.
func hasSerialAfter(name, original string) bool {
	rest, ok := strings.CutPrefix(name, original)
	return ok && serial.MatchString(rest)
}

// serialWithin returns the serial that name has before the extension of original, as app-1.log does, or "".
func serialWithin(name, original string) string {
	extension := filepath.Ext(original)
	rest, starts := strings.CutPrefix(name, strings.TrimSuffix(original, extension))
	rest, ends := strings.CutSuffix(rest, extension)
	if !starts || !ends || !serial.MatchString(rest) {
		return ""
	}
	return rest
}

// endsInSerial reports whether a name is that of a rotated file by its form alone, as app.log.1 is.
func endsInSerial(name string) bool {
	return slices.ContainsFunc(originals(name), func(original string) bool {
		return strings.ContainsFunc(filepath.Ext(original), unicode.IsLetter) && hasSerialAfter(name, original)
	})
}

func isDate(serial string) bool { return len(serial)-len(digits.ReplaceAllString(serial, "")) >= 8 }

// shape replaces each number in a name with a placeholder, so names that differ only in numbers have one shape.
func shape(name string) string { return digits.ReplaceAllLiteralString(name, placeholder) }

func isTemporaryName(name string) bool { return temporary.MatchString(name) }

func isBackupName(name string) bool { return backupSuffix.MatchString(plainName(name)) }

// isNamedAfter reports whether the name of the file at path suggests that it is a rotated form or a copy of p.
func (p *position) isNamedAfter(path string) bool {
	names := originals(filepath.Base(path))
	return slices.Contains(names, filepath.Base(p.Path)) || slices.Contains(names, filepath.Base(p.Name))
}

// sharesOriginal reports whether the file at path and p may be forms of one log, as app.log.2.gz and app.log.1 are.
func (p *position) sharesOriginal(path string) bool {
	own := originals(filepath.Base(p.Path))
	return p.isNamedAfter(path) || slices.Contains(own, filepath.Base(path)) && isArchiveName(p.Path) ||
		slices.ContainsFunc(originals(filepath.Base(path)), func(name string) bool { return slices.Contains(own, name) })
}
