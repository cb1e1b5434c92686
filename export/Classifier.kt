// A portable classifier on Android. The tests compile it against stand-ins for LiteRT, and replay recorded outputs.
// Put model.tflite and model.tflite.json in the app's assets.

import android.content.res.AssetManager
import com.google.ai.edge.litert.CompiledModel
import org.json.JSONArray
import org.json.JSONObject

// A part of the text. `start` and `end` suit `substring`. For an entity, `thing` has its name, codes and concepts.
data class Span(val text: String, val start: Int, val end: Int, val thing: JSONObject, val flags: Map<String, Boolean>)

// `fields` has the whole answer, under the keys that `tcv predict` prints.
@Suppress("UNCHECKED_CAST")
class Answer(val fields: Map<String, Any?>) {
    val label get() = fields["label"] as String?
    val probability get() = fields["probability"] as Float
    val reason get() = fields["reason"] as String?
    val truncated get() = fields["truncated"] as Boolean
    val unfamiliar get() = fields["unfamiliar"] as Boolean
    val entities get() = fields["entities"] as List<Span>? ?: emptyList()
}

private const val GAP = "\n\n" // This stands for the middle of a text that is too long.

// A text that does not fit keeps as many characters of its two ends as do.
private class Encoded(val text: String, maxBytes: Int) {
    private val whole = text.toByteArray()
    private val half = (maxBytes - GAP.length) / 2
    private fun startsCharacter(at: Int) = whole[at].toInt() and 0xC0 != 0x80

    val isCut = whole.size > maxBytes
    private val head = if (isCut) String(whole.copyOf((half downTo 0).first(::startsCharacter))) else text
    private val read = if (isCut) head + GAP + tail() else text
    val bytes = read.toByteArray().copyOf(maxBytes)

    private fun tail() = String(whole.copyOfRange((whole.size - half until whole.size).first(::startsCharacter), whole.size))

    // Turns the number of a character that the model read into an index of the text.
    fun place(count: Int) = read.offsetByCodePoints(0, count).let { if (it > head.length) it + text.length - read.length else it }
}

class Classifier(assets: AssetManager, name: String = "model.tflite") : AutoCloseable {
    private val description = JSONObject(assets.open("$name.json").bufferedReader().use { it.readText() })
    private val fields = description.getJSONArray("fields").let { List(it.length(), it::getJSONObject) }
    private val outputNames = description.getJSONArray("outputs").names()
    private val model = CompiledModel.create(assets, name, CompiledModel.Options.CPU)
    private val inputs = model.createInputBuffers()
    private val outputs = model.createOutputBuffers()

    @Synchronized
    fun predict(text: String): Answer {
        val encoded = Encoded(text, description.getInt("max_bytes"))
        inputs[0].writeInt8(encoded.bytes)
        model.run(inputs, outputs)
        val answer = fields.associate { field ->
            val numbers = outputs[outputNames.indexOf(field.getString("output"))].readFloat()
            field.getString("name") to decode(field, numbers, encoded)
        }
        return Answer(if (encoded.isCut) answer + ("truncated" to true) else answer)
    }

    // The model has made every decision, so this only turns numbers into names.
    private fun decode(field: JSONObject, numbers: FloatArray, encoded: Encoded): Any? = when (field.getString("kind")) {
        "flag" -> numbers[0] > 0
        "name" -> field.getJSONArray("names").names()[numbers[0].toInt()]
        "shares" -> field.getJSONArray("names").names().zip(numbers.toList())
            .filter { it.second > 0 }.sortedByDescending { it.second }.toMap()
        "span" -> spans(field, numbers, encoded).firstOrNull()
        "spans" -> spans(field, numbers, encoded)
        "vector" -> numbers
        else -> numbers[0]
    }

    private fun spans(field: JSONObject, numbers: FloatArray, encoded: Encoded): List<Span> {
        val flags = field.getJSONArray("flags").names().filterNotNull()
        val table = description.optJSONArray(field.optString("table"))
        return numbers.map(Float::toInt).chunked(3 + flags.size).takeWhile { it[2] > 0 }.map { row ->
            val (start, end) = row.take(2).map(encoded::place)
            val marks = flags.zip(row.drop(3).map { it > 0 }).toMap()
            Span(encoded.text.substring(start, end), start, end, table?.getJSONObject(row[2]) ?: JSONObject(), marks)
        }
    }

    override fun close() {
        (inputs + outputs).forEach { it.close() }
        model.close()
    }
}

private fun JSONArray.names() = List(length()) { if (isNull(it)) null else getString(it) }
