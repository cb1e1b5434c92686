// A portable classifier on Android. Written against LiteRT's source, and not compiled or run.
// Put model.tflite and model.tflite.json in the app's assets.

import android.content.res.AssetManager
import com.google.ai.edge.litert.CompiledModel
import java.nio.ByteBuffer
import java.nio.CharBuffer
import java.nio.charset.CodingErrorAction
import org.json.JSONObject

// `start` and `end` suit `substring`. `thing` has the name, codes and concepts from your list.
data class Entity(val text: String, val start: Int, val end: Int, val thing: JSONObject)

data class Answer(val label: String?, val probability: Float, val truncated: Boolean, val entities: List<Entity>)

class Classifier(assets: AssetManager, name: String = "model.tflite") : AutoCloseable {
    private val description = JSONObject(assets.open("$name.json").bufferedReader().use { it.readText() })
    private val model = CompiledModel.create(assets, name, CompiledModel.Options.CPU)
    private val inputs = model.createInputBuffers()
    private val outputs = model.createOutputBuffers()

    @Synchronized
    fun predict(text: String): Answer {
        // The buffer starts as zeros, and the encoder stops before a character that does not fit.
        val bytes = ByteBuffer.allocate(description.getInt("max_bytes"))
        val encoder = Charsets.UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE)
        val truncated = encoder.encode(CharBuffer.wrap(text), bytes, true).isOverflow
        inputs[0].writeInt8(bytes.array())
        model.run(inputs, outputs)
        val probabilities = outputs[0].readFloat()
        val labels = description.getJSONArray("labels")
        val best = (0 until labels.length()).maxBy { probabilities[it] }
        // A model with a threshold gives one more number, which is 0 where it does not answer.
        val answered = probabilities.getOrNull(labels.length()) != 0f
        return Answer(if (answered) labels.getString(best) else null, probabilities[best], truncated, entities(text))
    }

    private fun entities(text: String): List<Entity> {
        val things = description.optJSONArray("things") ?: return emptyList()
        return outputs[1].readInt().toList().chunked(3).takeWhile { it[2] > 0 }.map { row ->
            val (start, end) = row.take(2).map { text.offsetByCodePoints(0, it) }
            Entity(text.substring(start, end), start, end, things.getJSONObject(row[2]))
        }
    }

    override fun close() {
        (inputs + outputs).forEach { it.close() }
        model.close()
    }
}
