// Prints each offset and English name that this Java writes for a zone. zonenames.txt is the union of two versions':
//
//   { java17 -Djava.locale.providers=COMPAT ZoneNames.java; java17 ZoneNames.java; java25 ZoneNames.java; } |
//     LC_ALL=C sort -u | awk -F '\t' '$1 "" != o { printf "%s%s", (NR > 1 ? "\n" : ""), $1; o = $1 "" } { printf ",%s", $2 } END { print "" }'
import java.time.*;
import java.time.format.DateTimeFormatter;
import java.util.*;

class ZoneNames {
    public static void main(String[] args) {
        for (String id : ZoneId.getAvailableZoneIds()) {
            if (!id.contains("/") || id.matches("(SystemV|Etc|Antarctica)/.*")) continue;
            ZoneId zone = ZoneId.of(id);
            ZonedDateTime last = ZonedDateTime.of(2025, 1, 15, 12, 0, 0, 0, zone);
            // Java gives a zone's present name to its past too. That is harmless only if the name is the zone's alone.
            boolean shared = DateTimeFormatter.ofPattern("z", Locale.US).format(last)
                .matches("[AECMP]ST|[CEW]ET|GMT|UTC|MSK|[CEW]AT|AKST|HST|[JK]ST");
            for (int months = -6; months <= (shared ? 0 : 120); months += 6) {
                ZonedDateTime t = last.minusMonths(months);
                for (String pattern : List.of("z", "zzzz")) {
                    String name = DateTimeFormatter.ofPattern(pattern, Locale.US).format(t);
                    if (name.matches("[A-Z].*") && !name.matches("GMT.*|UTC|.*[,/].*"))
                        System.out.println(DateTimeFormatter.ofPattern("xxx").format(t) + "\t" + name);
                }
            }
        }
    }
}
