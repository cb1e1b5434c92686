import android.content.res.AssetManager
import java.io.File
import org.json.JSONArray
import org.json.JSONObject

private fun json(value: Any?): Any = when (value) {
    null -> JSONObject.NULL
    is Span -> JSONObject(value.thing.toString()).put("text", value.text).put("start", value.start).put("end", value.end)
        .apply { value.flags.forEach { (name, mark) -> put(name, mark) } }
    is List<*> -> JSONArray(value.map(::json))
    is Map<*, *> -> JSONObject(value.mapValues { json(it.value) })
    else -> value
}

// Answers the texts.json of a folder with the classifier in that folder, and writes answers.json.
fun main(arguments: Array<String>) {
    val folder = File(arguments[0])
    val texts = JSONArray(folder.resolve("texts.json").readText())
    val answers = Classifier(AssetManager(folder)).use { classifier ->
        List(texts.length()) { classifier.predict(texts.getString(it)).fields }
    }
    folder.resolve("answers.json").writeText(json(answers).toString())
}
