import ai.onnxruntime.*;
import com.google.gson.*;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.text.Normalizer;
import java.time.*;
import java.time.format.*;
import java.util.*;
import net.jpountz.xxhash.XXHashFactory;

/**
 * Scores raw rows with what `gbdtlr export --format onnx` wrote. It needs onnxruntime, gson and lz4-java.
 *
 * <pre>java -cp JARS Score.java EXPORT_FOLDER &lt; rows.jsonl</pre>
 *
 * Each line in is a JSON object, with times in ISO 8601. Each line out has the probability of each class.
 */
public class Score {
    static final Gson GSON = new Gson();
    /** Its offset is Z, +05, +0530 or +05:30. */
    static final DateTimeFormatter TIME = new DateTimeFormatterBuilder()
            .append(DateTimeFormatter.ISO_LOCAL_DATE_TIME)
            .appendPattern("[XXX][X]")
            .toFormatter()
            .withResolverStyle(ResolverStyle.STRICT);
    static List<String> missing;

    public static void main(String[] arguments) throws Exception {
        JsonObject description = GSON.fromJson(Files.readString(Path.of(arguments[0], "inputs.json")), JsonObject.class);
        missing = texts(description.get("missing"));
        OrtEnvironment runtime = OrtEnvironment.getEnvironment();
        try (OrtSession session = runtime.createSession(Path.of(arguments[0], "model.onnx").toString())) {
            for (Scanner lines = new Scanner(System.in, StandardCharsets.UTF_8); lines.hasNextLine(); ) {
                JsonObject row = GSON.fromJson(lines.nextLine(), JsonObject.class);
                Map<String, OnnxTensor> tensors = new HashMap<>();
                for (JsonElement each : description.getAsJsonArray("inputs")) {
                    JsonObject input = each.getAsJsonObject();
                    JsonElement value = row.asMap().getOrDefault(input.get("column").getAsString(), JsonNull.INSTANCE);
                    Object values = batchOfOne(input, value);
                    tensors.put(input.get("name").getAsString(), OnnxTensor.createTensor(runtime, values));
                }
                try (OrtSession.Result result = session.run(tensors)) {
                    System.out.println(Arrays.toString(((double[][]) result.get(0).getValue())[0]));
                }
                OnnxValue.close(tensors);
            }
        }
    }

    static Object batchOfOne(JsonObject input, JsonElement value) {
        List<String> steps = texts(input.get("normalization"));
        switch (input.get("kind").getAsString()) {
            case "category":
                return new long[] {key(text(value), steps)};
            case "list":
                return new long[][] {items(value).stream().mapToLong(item -> key(item.getKey(), steps)).toArray()};
            case "weights":
                return new double[][] {items(value).stream().mapToDouble(Map.Entry::getValue).toArray()};
            case "timestamp":
                return new double[] {value.isJsonNull() ? Double.NaN : seconds(value.getAsString())};
            case "vector":
                double[] vector = new double[input.getAsJsonArray("shape").get(1).getAsInt()];
                Arrays.setAll(vector, at -> number(value.isJsonNull() ? value : value.getAsJsonArray().get(at)));
                return new double[][] {vector};
            default:
                return new double[] {number(value)};
        }
    }

    /** A JSON number is spelt by its value, however it was written: 1e-05 is 0.00001, and -0.0 is 0. */
    static String text(JsonElement value) {
        if (value.isJsonNull()) return "";
        if (!value.getAsJsonPrimitive().isNumber()) return value.getAsString();
        if (value.getAsString().matches("-?\\d+")) return value.getAsBigInteger().toString();
        double number = value.getAsDouble();
        if (Math.abs(number) >= 0x1p53) throw new IllegalArgumentException("A float has rounded the id " + value);
        return sixDecimals(number);
    }

    static String sixDecimals(double number) {
        if (number == Math.rint(number) || Math.abs(number) >= 9e12) return Long.toString((long) Math.rint(number));
        return BigDecimal.valueOf((long) Math.rint(number * 1e6), 6).stripTrailingZeros().toPlainString();
    }

    /** The spelling rule, then XXH64. */
    static long key(String text, List<String> steps) {
        text = text.replaceAll("^ +| +\\z", "").replaceAll("^(-?[0-9]+)\\.0\\z", "$1");
        if (steps.contains("space")) text = text.replaceAll("(?U)^\\s+|\\s+\\z", "");
        if (steps.contains("unicode")) text = Normalizer.normalize(text, Normalizer.Form.NFKD);
        if (text.isEmpty() || steps.contains("missing") && missing.contains(lower(text))) return 42;
        if (steps.contains("date") && text.matches("\\d{4}-\\d\\d-\\d\\d([T ]\\d\\d:.*)?")) {
            try {
                text = Long.toString(seconds(text));
            } catch (DateTimeException notADate) {
                // It stays text.
            }
        }
        if (steps.contains("number") && text.matches("[-+]?\\d+(\\.\\d*)?")) {
            text = text.replaceAll("^\\+?(-?)0*(\\d+?)(?:\\.0*)?$", "$1$2");
            if (text.matches("[-+]?\\d{1,12}\\..*")) text = sixDecimals(Double.parseDouble(text));
        }
        byte[] bytes = (steps.contains("case") ? lower(text) : text).getBytes(StandardCharsets.UTF_8);
        return XXHashFactory.safeInstance().hash64().hash(bytes, 0, bytes.length, 42);
    }

    /** Letter by letter: String.toLowerCase depends on the locale and on a letter's neighbours. */
    static String lower(String text) {
        int[] letters = text.codePoints().map(Character::toLowerCase).toArray();
        return new String(letters, 0, letters.length);
    }

    /** Of a list or a map. The first is padding, so that no tensor is empty. */
    static List<Map.Entry<String, Double>> items(JsonElement value) {
        List<Map.Entry<String, Double>> items = new ArrayList<>();
        if (value.isJsonObject()) {
            value.getAsJsonObject().asMap().forEach((item, weight) -> items.add(Map.entry(item, number(weight))));
        } else if (value.isJsonArray()) {
            value.getAsJsonArray().forEach(item -> items.add(Map.entry(text(item), 1.0)));
        }
        items.removeIf(item -> item.getKey().matches(" *"));
        items.add(0, Map.entry("", 0.0));
        return items;
    }

    static long seconds(String time) {
        time = time.length() == 10 ? time + "T00:00" : time.replace(' ', 'T');
        return OffsetDateTime.parse(time.matches(".*T.*[-+Z].*") ? time : time + "Z", TIME).toEpochSecond();
    }

    static double number(JsonElement value) {
        if (value.isJsonNull()) return Double.NaN;
        return value.getAsJsonPrimitive().isBoolean() ? (value.getAsBoolean() ? 1 : 0) : value.getAsDouble();
    }

    static List<String> texts(JsonElement array) {
        return array == null || array.isJsonNull() ? List.of() : Arrays.asList(GSON.fromJson(array, String[].class));
    }
}
